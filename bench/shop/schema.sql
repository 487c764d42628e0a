CREATE TABLE orders (id bigserial PRIMARY KEY, job text NOT NULL, product integer NOT NULL);
CREATE TABLE stock AS SELECT id, 0 AS syncs FROM generate_series(0, 99) AS id;
CREATE TABLE failed_jobs (
    id bigserial PRIMARY KEY,
    uuid text NOT NULL UNIQUE,
    connection text NOT NULL,
    queue text NOT NULL,
    payload text NOT NULL,
    exception text NOT NULL,
    failed_at timestamp NOT NULL DEFAULT now()
);
