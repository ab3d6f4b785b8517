import sys

from tppnri.cli import main

sys.exit(main())
