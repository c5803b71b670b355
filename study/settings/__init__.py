"""The settings of studies and trials. Nothing here imports torch, so refusals are quick."""
