{{ config(materialized="view") }}

select day, order_id, country, cents
from {{ source("raw", "orders") }}
join {{ source("raw", "customers") }} using (customer_id)
where status = 'paid'
