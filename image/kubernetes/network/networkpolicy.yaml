# Nothing may dial a sandbox, another sandbox least of all. It reaches DNS and public addresses.
# Policies add up, so one of your own can open more, such as a Host in the cluster: see docs/kubernetes.md.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: a13n-envd
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: a13n-envd
  policyTypes: [Ingress, Egress]
  egress:
    # At any address: a cluster's resolver may be a pod, a cache on the node, or the cloud's.
    - ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except:
              - 0.0.0.0/8
              - 10.0.0.0/8
              - 100.64.0.0/10 # Carrier-grade NAT, and Alibaba's metadata
              - 127.0.0.0/8
              - 168.63.129.16/32 # Azure's metadata
              - 169.254.0.0/16 # Link-local, and most clouds' metadata
              - 172.16.0.0/12
              - 192.0.0.0/24
              - 192.0.2.0/24
              - 192.88.99.0/24
              - 192.168.0.0/16
              - 198.18.0.0/15
              - 198.51.100.0/24
              - 203.0.113.0/24
              - 224.0.0.0/3
        # Private, link-local and metadata addresses of IPv6 lie outside this block.
        - ipBlock:
            cidr: 2000::/3
            except: ["2001::/23", "2001:db8::/32", "2002::/16", "3fff::/20"]
        # NAT64, through which an IPv6 cluster reaches IPv4, less the same ranges as above.
        - ipBlock:
            cidr: 64:ff9b::/96
            except:
              - 64:ff9b::/104
              - 64:ff9b::a00:0/104
              - 64:ff9b::6440:0/106
              - 64:ff9b::7f00:0/104
              - 64:ff9b::a83f:8110/128
              - 64:ff9b::a9fe:0/112
              - 64:ff9b::ac10:0/108
              - 64:ff9b::c000:0/120
              - 64:ff9b::c000:200/120
              - 64:ff9b::c058:6300/120
              - 64:ff9b::c0a8:0/112
              - 64:ff9b::c612:0/111
              - 64:ff9b::c633:6400/120
              - 64:ff9b::cb00:7100/120
              - 64:ff9b::e000:0/99
