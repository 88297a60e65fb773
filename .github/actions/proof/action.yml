name: proofrun
description: Runs a project's scenarios, writes the job summary and one comment, and uploads the proof.

inputs:
  directory:
    description: The folder of proofrun.toml.
    default: .
  arguments:
    description: More arguments for `proofrun run`, separated by spaces.
    default: ""
  compare:
    description: On a pull request, also run the base, and say what was fixed and broken. Needs `fetch-depth` 2.
    default: "false"
  part:
    description: For a sharded proof, this job's part, which is `build`, a shard such as `2/4`, or `merge`.
    default: ""
  name:
    description: Of the artifact. It also keeps this proof's comment apart from others.
    default: proof
  token:
    description: For the comment. Without one, there is still the job summary and the artifact.
    default: ${{ github.token }}

outputs:
  bundle:
    description: The path of the packed bundle.
    value: ${{ steps.prove.outputs.archive }}

runs:
  using: composite
  steps:
    - id: version
      name: Name this version of proofrun
      shell: bash
      run: '"$GITHUB_ACTION_PATH/stages.sh" version'
    - uses: actions/cache@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        path: ${{ runner.temp }}/proofrun/bin
        key: proofrun-${{ runner.os }}-${{ runner.arch }}-${{ steps.version.outputs.digest }}
    - name: Install proofrun
      shell: bash
      run: '"$GITHUB_ACTION_PATH/stages.sh" install'
    - if: ${{ inputs.part != '' && inputs.part != 'build' }}
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        pattern: ${{ inputs.name }}-${{ inputs.part == 'merge' && 'shard-*' || 'subject' }}
        path: ${{ runner.temp }}/proofrun/parts
        merge-multiple: true
    - id: prove
      name: Run the scenarios
      shell: bash
      env:
        DIRECTORY: ${{ inputs.directory }}
        ARGUMENTS: ${{ inputs.arguments }}
        COMPARE: ${{ inputs.compare }}
        PART: ${{ inputs.part }}
      run: '"$GITHUB_ACTION_PATH/stages.sh" prove'
    - if: ${{ !cancelled() && steps.prove.outputs.archive != '' }}
      uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
      with:
        name: ${{ inputs.name }}${{ steps.prove.outputs.suffix }}
        path: ${{ steps.prove.outputs.archive }}
        if-no-files-found: error
        overwrite: true
    # Also where there is no bundle, so that an earlier commit's comment does not stay.
    - if: ${{ !cancelled() && (inputs.part == '' || inputs.part == 'merge') }}
      name: Show the proof
      shell: bash
      env:
        DIRECTORY: ${{ inputs.directory }}
        NAME: ${{ inputs.name }}
        GITHUB_TOKEN: ${{ inputs.token }}
      run: '"$GITHUB_ACTION_PATH/stages.sh" show'
