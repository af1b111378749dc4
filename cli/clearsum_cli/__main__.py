import sys

from clearsum_cli.main import main

sys.exit(main())
