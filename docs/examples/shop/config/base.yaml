# What every profile starts from.
api:
  url: https://api.shop.example
  timeout: 2.5
db:
  host: localhost
  port: 5432
  user: shop
  password: change-me
  poolSize: 5
features:
  search: true
  giftCards: false
log:
  level: info
