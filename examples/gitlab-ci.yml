# A job for .gitlab-ci.yml. Findings show in a merge request's code quality report and in its diff.
gpu-tests:
  image: python:3.12
  variables:
    # Ferrule's wheel, as a path or a URL. In an image that has Rust, git+URL will do.
    FERRULE_PACKAGE: ferrule_cuda-0.1.0-py3-none-manylinux_2_28_x86_64.whl
  script:
    - python -m pip install "$FERRULE_PACKAGE" "ferrule-cuda[ptx]" --requirement requirements.txt
    - ferrule check --chip a100 --format gitlab --output ferrule.json -- python -m pytest
  artifacts:
    when: always
    reports:
      codequality: ferrule.json
