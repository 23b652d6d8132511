CREATE OR REPLACE VIEW {{ public }}statements AS
SELECT l.month, l.team, l.cost_center, l.charge, l.for_month, l.resource, l.unit, l.amount, l.cost, s.currency,
       l.estimated_amount, l.unpriced_amount, l.adjusts, l.cause, s.closed_at, s.model_version, l.mean_rate
FROM {{ store }}.statement_lines l
JOIN {{ store }}.closed_statements s USING (month);
