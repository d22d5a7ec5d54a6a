version: v2
modules:
  - path: proto
  - path: session/internal/link
  - path: egress/gatewaypb
lint:
  use: [MINIMAL]
  except: [PACKAGE_DIRECTORY_MATCH]
