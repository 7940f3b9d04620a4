"""How long `fuseplan plan` takes, how much memory it needs, and how good its plans are."""
