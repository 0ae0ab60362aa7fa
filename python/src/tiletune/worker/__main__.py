"""`python -m tiletune.worker ROLE SOURCE...`, where ROLE is "library" or a device's id."""

import sys

from tiletune.worker import library, serve

if len(sys.argv) < 3:
    sys.exit("tiletune.worker is started by tiletuned, and not by hand")
_, role, *sources = sys.argv
# A script that is loaded may read its command line.
del sys.argv[1:]
if role == "library":
    library.serve(sources)
else:
    serve.serve(role, sources)
