sources:
  - name: raw
    schema: main
    tables:
      - name: orders
      - name: customers

models:
  - name: paid_orders
    columns:
      - name: order_id
        data_tests: [unique, not_null]
