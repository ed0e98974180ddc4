"""The HTML report: findings gathered from a model and data, drawn as charts, set in a page."""
