select day, country, sum(cents) as cents
from {{ ref("paid_orders") }}
group by day, country
