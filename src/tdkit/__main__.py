import sys

from tdkit.cli import main

sys.exit(main())
