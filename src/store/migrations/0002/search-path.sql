-- The schemas in which a table's bare name was looked up at the first deploy. Every later session starts with them.
create table _tidemark.search_path (schemas name[] primary key);
insert into _tidemark.search_path values (current_schemas(false));
