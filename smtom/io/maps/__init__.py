"""Maps, from GraphML, NetworkX and OpenStreetMap."""
