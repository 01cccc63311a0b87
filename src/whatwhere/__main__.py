"""`python -m whatwhere`."""

import sys

from whatwhere.commands.main import main

sys.exit(main())
