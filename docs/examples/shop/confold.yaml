profiles: [dev, staging, prod]

sources:                                  # lowest first
  - config/base.yaml
  - {url: "config/{profile}.yaml", optional: true}
  - url: s3://acme-config/{profile}/shop.yaml
    profiles: [staging, prod]
    deny: [db.password]
  - url: vault://secret/shop/{profile}/
    name: vault
    profiles: [staging, prod]
    allow: [db.**, stripe.**]
    require: [db.password]
  - env://SHOP_

views:
  frontend: {allow: [api.url, features.**]}
