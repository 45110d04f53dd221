import sys

from assaykit.cli import script

if __name__ == "__main__":
    sys.exit(script())
