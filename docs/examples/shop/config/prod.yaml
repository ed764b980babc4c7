db:
  poolSize: 20
log:
  level: warning
