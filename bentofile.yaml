service: "service.clearsum_service.app:Clearsum"
description: "Predictions with their exact breakdown by component"
include:
  - "clearsum/"
  - "service/"
  - "exported_models/*.onnx"
exclude:
  - "__pycache__/"
envs:
  - name: BENTOML_DO_NOT_TRACK
    value: "True"
python:
  lock_packages: false
  # The runtime's and the `serve` extra's requirements from pyproject.toml; a test keeps them equal.
  packages:
    - "numpy>=2.0"
    - "onnx>=1.17"
    - "onnxruntime-gpu>=1.30; (sys_platform == 'linux' and platform_machine == 'x86_64') or (sys_platform == 'win32' and platform_machine == 'AMD64')"
    - "onnxruntime>=1.30; (sys_platform != 'linux' or platform_machine != 'x86_64') and (sys_platform != 'win32' or platform_machine != 'AMD64')"
    - "jinja2>=3.1"
    - "llvmlite>=0.44"
    - "matplotlib>=3.9"
    - "openpyxl>=3.1.5"
    - "plotly>=7.3,<8"
    - "pyarrow>=21"
    - "pydantic>=2.9"
    - "python-dateutil>=2.9"
    - "pyyaml>=6"
    - "scipy>=1.15"
    - "sqlglot>=30.41,<31"
    - "tqdm>=4.66"
    - "bentoml>=1.4.40,<1.5"
    - "fastapi>=0.168"
    - "fastapi-offline>=1.7"
    - "pydantic-settings>=2.6"
    - "prometheus-client>=0.20"
    - "filelock>=3.16"
    - "psutil>=6"
    - "uvicorn>=0.58,<1"
    - "httptools>=0.6.4"
    - "uvloop>=0.19; sys_platform != 'win32'"
