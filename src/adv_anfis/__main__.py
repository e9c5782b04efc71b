import sys

from adv_anfis.cli import main

if __name__ == "__main__":
    sys.exit(main())
