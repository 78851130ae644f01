import { ident } from '../../core/sql-text.js';
import type { Query } from '../../core/define/context.js';
import { literal, storedColumns, type StoredColumn } from './catalog.js';

export interface Index {
  /** Its key, in order. An expression has no name. */
  columns: (string | null)[];
  /** Whether `on conflict` can go by it. */
  isUnique: boolean;
}

/** What the catalog says of an existing table or view. */
export interface Survey {
  stored: StoredColumn[];
  isView: boolean;
  isPartitioned: boolean;
  isWritable: boolean;
  /** The table that holds the rows: itself, or a view's only one. Null if that can't be told. */
  base: string | null;
  /** The base's indexes that are whole and cover every row. */
  indexes: Index[];
  /** Those of the base and its children whose deletes PostgreSQL refuses, since a publication couldn't name the rows. */
  unidentified: { name: string; isOwned: boolean }[];
}

/** The bits of `pg_relation_is_updatable` for insert and delete. */
const INSERT_AND_DELETE = 8 | 16;

/** Reads only the catalog, so it never waits for a load or holds up a reader. */
export async function surveyTable(relation: string, query: Query): Promise<Survey | undefined> {
  const [survey] = await query<Survey>(
    `with recursive target as (select oid, relkind from pg_class where oid = to_regclass(${literal(relation)})),
     viewed as (
       select oid, relkind from target
       union
       select used.oid, used.relkind from viewed
       join pg_rewrite rule on rule.ev_class = viewed.oid and viewed.relkind = 'v'
       join pg_depend on (classid, objid, refclassid) = ('pg_rewrite'::regclass, rule.oid, 'pg_class'::regclass)
       join pg_class used on used.oid = refobjid
     ),
     base as (select min(oid) as oid from viewed where relkind in ('r', 'p') having count(*) = 1),
     family as (select oid from base union select inhrelid from pg_inherits join family on inhparent = family.oid)
     select ${storedColumns(relation)} as stored, relkind = 'v' as "isView",
       exists (select from base join pg_class using (oid) where pg_class.relkind = 'p') as "isPartitioned",
       case when relkind in ('r', 'p', 'f') then true
         else pg_relation_is_updatable(oid, true) & ${INSERT_AND_DELETE} = ${INSERT_AND_DELETE} end as "isWritable",
       (select oid::regclass::text from base) as base,
       (
         select coalesce(json_agg(json_build_object('isUnique', indisunique and indimmediate, 'columns', array(
           select attname from unnest(indkey[:indnkeyatts - 1]) with ordinality as key (number, place)
           left join pg_attribute on (attrelid, attnum) = (indrelid, number) order by place
         ))), '[]')
         from pg_index join base on indrelid = base.oid where indisvalid and indpred is null
       ) as indexes,
       (
         select coalesce(json_agg(json_build_object('name', oid::regclass::text, 'isOwned', pg_has_role(relowner, 'usage'))), '[]')
         from family join pg_class member using (oid)
         where member.relkind = 'r' and relreplident <> 'f'
           and not exists (
             select from pg_index where indrelid = member.oid and indimmediate
               and (indisreplident or (indisprimary and relreplident = 'd')))
           and exists (
             select from pg_publication join pg_publication_tables using (pubname)
             where (pubdelete or pubupdate) and to_regclass(format('%I.%I', schemaname, tablename))::oid in (member.oid, (table base)))
       ) as unidentified
     from target`,
  );
  return survey;
}

export async function hasSchema(schema: string, query: Query): Promise<boolean> {
  const found = await query('select where to_regnamespace($1) is not null', [ident(schema)]);
  return found.length > 0;
}
