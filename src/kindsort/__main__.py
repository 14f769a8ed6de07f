"""`python -m kindsort`."""

from kindsort.cli import main

if __name__ == "__main__":
    main()
