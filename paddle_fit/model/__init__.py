"""Values that the layers hand each other. Nothing here reads, writes or starts anything."""
