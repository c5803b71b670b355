"""The command line in a checkout. Once installed, it is `capacity-study`."""

from study.cli import main

if __name__ == "__main__":
    main()
