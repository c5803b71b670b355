"""What every layer may use: errors, secrets, the process, the terminal, imports and versions."""
