"""Run the command as `python -m confold`."""

from _confold_main import main

if __name__ == "__main__":
    main()
