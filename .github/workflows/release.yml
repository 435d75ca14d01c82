# A tag such as v0.1.0 makes a release of the wheels and the chart, and pushes the image and the
# chart to the repository's own container registry.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  names:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.names.outputs.version }}
      image: ${{ steps.names.outputs.image }}
    steps:
      - uses: actions/checkout@v5
      - id: names
        name: Check that the tag is the version
        run: |
          version=${GITHUB_REF_NAME#v}
          expect() { grep -qxF "$2" "$1" || { echo "::error file=$1::the tag needs the line $2"; exit 1; }; }
          expect Cargo.toml "version = \"$version\""
          expect charts/tpu-compilation-cache/Chart.yaml "version: $version"
          expect charts/tpu-compilation-cache/Chart.yaml "appVersion: $version"
          # A registry takes no capitals.
          printf 'version=%s\nimage=%s\n' "$version" "ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_OUTPUT"

  wheels:
    needs: names
    strategy:
      matrix:
        include:
          - {arch: x86_64, runner: ubuntu-24.04}
          - {arch: aarch64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    # A wheel needs the glibc that it was built on, or a later one.
    container: quay.io/pypa/manylinux_2_28_${{ matrix.arch }}
    env:
      PYTHON: /opt/python/cp311-cp311/bin/python
    steps:
      - uses: actions/checkout@v5
      - uses: dtolnay/rust-toolchain@stable
      - run: make wheel
      - name: Try it in a clean environment
        run: |
          "$PYTHON" -m venv /tmp/clean
          /tmp/clean/bin/pip install target/wheels/*.whl
          cd /tmp/clean
          bin/tpucache run -- bin/python -c 'import tpucache; assert tpucache.Client().put("a", b"b").created'
      - uses: actions/upload-artifact@v5
        with:
          name: wheel-${{ matrix.arch }}
          path: target/wheels/*.whl
          if-no-files-found: error

  chart:
    needs: names
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - id: package
        name: Package the chart, with the release's image as its default
        env:
          IMAGE: ${{ needs.names.outputs.image }}
        run: |
          sed -i "s|^  repository: .*|  repository: $IMAGE|" charts/tpu-compilation-cache/values.yaml
          helm lint --strict charts/tpu-compilation-cache
          helm package charts/tpu-compilation-cache --destination dist
      - uses: actions/upload-artifact@v5
        with:
          name: chart
          path: dist/*.tgz
          if-no-files-found: error

  images:
    needs: names
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    env:
      TAG: ${{ needs.names.outputs.image }}:${{ needs.names.outputs.version }}-${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
      - run: |
          docker build --file Containerfile --tag "$TAG" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          docker run --rm "$TAG" --version
          docker save --output "${{ matrix.arch }}.image" "$TAG"
      - uses: actions/upload-artifact@v5
        with:
          name: image-${{ matrix.arch }}
          path: "*.image"
          if-no-files-found: error

  # Nothing is published until all has been built.
  publish:
    needs: [names, wheels, chart, images]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
      packages: write
    env:
      IMAGE: ${{ needs.names.outputs.image }}
      VERSION: ${{ needs.names.outputs.version }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          for arch in amd64 arm64; do
            docker load --input "dist/$arch.image"
            docker push "$IMAGE:$VERSION-$arch"
          done
          docker buildx imagetools create --tag "$IMAGE:$VERSION" "$IMAGE:$VERSION"-{amd64,arm64}
          helm push dist/*.tgz "oci://$IMAGE/charts"
          gh release create "$GITHUB_REF_NAME" dist/*.{whl,tgz} --verify-tag --generate-notes
