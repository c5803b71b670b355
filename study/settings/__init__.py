"""From a study file to resolved trials. Nothing here imports torch, so refusals are quick."""
