"""The studies that come with slotlab: one TOML file each."""
