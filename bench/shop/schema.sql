CREATE TABLE orders (id bigserial PRIMARY KEY, job text NOT NULL, product integer NOT NULL);
CREATE TABLE stock AS SELECT id, 0 AS syncs FROM generate_series(0, 99) AS id;
