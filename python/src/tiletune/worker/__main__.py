"""`python -m tiletune.worker ROLE SOURCE...`, where ROLE is "library" or a device's id."""

import os
import sys

from tiletune.worker import library, serve

if len(sys.argv) < 3:
    sys.exit("tiletune.worker is started by tiletuned, and not by hand")
_, role, *sources = sys.argv
# A script that is loaded may read its command line.
del sys.argv[1:]
# A program under `tiletune run` may itself start a daemon, whose trials are not its calls.
os.environ.pop("TILETUNE_RUN", None)
if role == "library":
    library.serve(sources)
else:
    serve.serve(role, sources)
