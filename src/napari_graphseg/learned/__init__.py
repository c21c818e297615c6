"""A small network, trained on generated images, that says where the prompted object probably is."""
