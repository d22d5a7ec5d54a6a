version: v2
modules:
  - path: proto
  - path: session/internal/link
lint:
  use: [MINIMAL]
  except: [PACKAGE_DIRECTORY_MATCH]
