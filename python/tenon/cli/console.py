"""The error for a wrong command line."""


class UsageError(Exception):
    """The command line is wrong in a way that argparse cannot see."""
