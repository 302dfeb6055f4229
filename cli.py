"""`python cli.py COMMAND` in a checkout is `smtom COMMAND` when installed."""

from smtom.cli import main

if __name__ == "__main__":
    main()
