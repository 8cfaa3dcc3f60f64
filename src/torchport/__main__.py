import sys

from torchport.cli.main import main

sys.exit(main())
