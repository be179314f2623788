name: Ferrule
description: Runs CUDA tests on a runner without a GPU, and annotates the lines of the errors that it finds
inputs:
  run:
    description: The commands to run, for bash. Without any, Ferrule is only installed for later steps
    default: ""
  chip:
    description: The card that the soft GPU poses as; a list gives several GPUs
    default: h100
  check:
    description: Whether to look for errors in kernels (true or false)
    default: "true"
runs:
  using: composite
  steps:
    - id: sources
      name: Identify Ferrule's sources
      shell: bash
      working-directory: ${{ github.action_path }}
      run: |
        sum=$(find Cargo.* build.rs crates include ld-preload pyproject.toml python scripts src -type f -print0 |
            sort -z | xargs -0 sha256sum | sha256sum)
        echo "key=${sum%% *}-$(uname -m)-$(getconf GNU_LIBC_VERSION | tr ' ' -)" >>"$GITHUB_OUTPUT"
    - uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/ferrule-wheel
        key: ferrule-${{ steps.sources.outputs.key }}
    - name: Install Ferrule
      shell: bash
      run: |
        wheels=$RUNNER_TEMP/ferrule-wheel
        [[ -d $wheels ]] || python -m pip wheel --no-deps --wheel-dir "$wheels" "$GITHUB_ACTION_PATH"
        python -m pip install "$(echo "$wheels"/*.whl)[ptx]"
        python -c 'import ferrule; print(ferrule.prefix() / "bin")' >>"$GITHUB_PATH"
    - name: Run on the soft GPU
      if: inputs.run != ''
      shell: bash
      env:
        INPUT_RUN: ${{ inputs.run }}
        INPUT_CHIP: ${{ inputs.chip }}
        INPUT_CHECK: ${{ inputs.check }}
      run: |
        case $INPUT_CHECK in
        true) how=(check --format github) ;;
        false) how=(run --gpu soft) ;;
        *) echo "::error::Ferrule's input 'check' is true or false" && exit 2 ;;
        esac
        ferrule "${how[@]}" --chip "$INPUT_CHIP" -- bash -eo pipefail -c "$INPUT_RUN"
