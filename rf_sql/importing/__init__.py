"""Turns the models of other libraries into ours. An importer knows nothing of scoring."""
