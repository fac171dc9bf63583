"""Let `python -m graphirl` run the command."""

from graphirl.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
