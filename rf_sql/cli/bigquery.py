import click


@click.group("bigquery")
def group() -> None:
    """x"""
