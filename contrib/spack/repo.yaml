repo:
  namespace: opaline
