"""What a study keeps on disk: records, the manifest, and the folder that holds them."""
