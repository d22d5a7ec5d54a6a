# docs/contributing.md names the variables and the secret that this needs.
name: Release

on:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

# Two pushes to main must not race for the tag dev.
concurrency:
  group: release-${{ github.ref }}

env:
  IMAGE: ${{ vars.REGISTRY }}/${{ vars.IMAGE_NAME }}

jobs:
  plan:
    runs-on: ubuntu-24.04
    outputs:
      tags: ${{ steps.tags.outputs.tags }}
      version: ${{ steps.tags.outputs.version }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - id: tags
        name: Decide the tags
        shell: bash
        run: |
          mapfile -t git_tags < <(git tag --list)
          tags=$(image/packaging/image-tags "$GITHUB_REF" "${git_tags[@]}" | paste --serial --delimiters ' ')
          version=${tags%% *}
          if [[ $GITHUB_REF_TYPE == branch ]]; then version=0.0.0-dev.g${GITHUB_SHA::12}; fi
          printf '%s\n' "tags=$tags" "version=$version" >>"$GITHUB_OUTPUT"

  image:
    needs: plan
    if: vars.REGISTRY != ''
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      VERSION: ${{ needs.plan.outputs.version }}
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: .tools/go.mod
      - name: Build and check
        run: |
          make image-check-sandbox image-server SANDBOX_TEST_IMAGE="$IMAGE:$VERSION-$ARCH" SERVER_IMAGE="$IMAGE:$VERSION-server-$ARCH" RELEASE_IMAGE="$IMAGE:$VERSION"
          docker run --rm "$IMAGE:$VERSION-server-$ARCH"
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ vars.REGISTRY_USERNAME }}
          password: ${{ secrets.REGISTRY_PASSWORD }}
      - name: Push
        run: |
          docker push "$IMAGE:$VERSION-$ARCH"
          docker push "$IMAGE:$VERSION-server-$ARCH"

  # No tag moves until both architectures have passed.
  tag:
    needs: [plan, image]
    runs-on: ubuntu-24.04
    env:
      VERSION: ${{ needs.plan.outputs.version }}
      TAGS: ${{ needs.plan.outputs.tags }}
    steps:
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ vars.REGISTRY_USERNAME }}
          password: ${{ secrets.REGISTRY_PASSWORD }}
      - name: Tag both architectures as one image
        run: |
          for tag in $VERSION $TAGS; do
            docker buildx imagetools create --tag "$IMAGE:$tag" "$IMAGE:$VERSION-amd64" "$IMAGE:$VERSION-arm64"
            docker buildx imagetools create --tag "$IMAGE:$tag-server" "$IMAGE:$VERSION-server-amd64" "$IMAGE:$VERSION-server-arm64"
          done

  # Nothing is published if the image failed its check. Without a registry that job is skipped, which is no failure.
  packages:
    needs: [plan, image]
    if: github.ref_type == 'tag' && !failure() && !cancelled()
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      VERSION: ${{ needs.plan.outputs.version }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: .tools/go.mod
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: make dist
        env:
          RELEASE_IMAGE: ${{ vars.REGISTRY != '' && format('{0}:{1}', env.IMAGE, env.VERSION) || '' }}
      - name: Install the package, and run a command
        run: |
          sudo dpkg --install "dist/a13n-sandbox_${VERSION}_amd64.deb"
          a13n-sandbox exec --local -- id
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
          PRERELEASE: ${{ contains(needs.plan.outputs.version, '-rc.') }}
          LATEST: ${{ endsWith(needs.plan.outputs.tags, ' latest') }}
        run: >-
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes --prerelease="$PRERELEASE" --latest="$LATEST"
          dist/a13n-sandbox_* dist/SHA256SUMS
