"""``python -m briskit`` is the ``briskit`` command."""

from briskit.cli import main

if __name__ == "__main__":
    main()
