"""Run the command as `python -m confold`."""

from confold._cli import main

if __name__ == "__main__":
    main()
