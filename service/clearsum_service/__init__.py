"""The BentoML service. A bento loads it as `service.clearsum_service`: imports are relative."""

import os

os.environ["BENTOML_DO_NOT_TRACK"] = "True"
