api:
  url: http://localhost:8000
features:
  giftCards: true
log:
  level: debug
