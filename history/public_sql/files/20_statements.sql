CREATE OR REPLACE VIEW {{ public }}statements AS
SELECT l.month, l.team, l.cost_center, l.charge, l.for_month, l.resource, l.unit, l.amount, l.cost, s.currency,
       l.estimated_amount, l.unpriced_amount, l.adjusts, l.cause, s.closed_at, s.model_version,
       CASE WHEN l.charge IN ('usage', 'idle', 'system') AND NOT s.from_release_2
            THEN trim_scale(round(nullif(l.cost, 0) / nullif(l.amount - l.unpriced_amount, 0), 6)) END AS mean_rate
FROM {{ store }}.statement_lines l
JOIN {{ store }}.closed_statements s USING (month);
