import type { FC } from 'hono/jsx';
import { choicesOf, isCoercedDate, typesOf, type JsonSchema } from '../../core/define/param-schema.js';
import { asTyped } from '../../core/define/param-text.js';
import { PARAM_PREFIX } from '../fields.js';
import { prefillOf } from '../start/params.js';
import { Select, Text, type Form } from './inputs.js';

/** A field for each param. */
export const ParamInputs: FC<{ form: Form; schema: JsonSchema }> = ({ form, schema }) => (
  <>
    {Object.entries(schema.properties ?? {}).map(([name, param]) => (
      <ParamInput form={form} name={name} param={param} isRequired={schema.required?.includes(name)} />
    ))}
  </>
);

interface Props {
  form: Form;
  name: string;
  param: JsonSchema;
  isRequired: boolean | undefined;
}

const ParamInput: FC<Props> = ({ form, name, param, isRequired }) => {
  const field = PARAM_PREFIX + name;
  const label = param.title ?? name;
  const usual = param.default === undefined ? undefined : asTyped(param.default);
  const choices = choicesOf(param);
  const prefill = prefillOf(param);
  const hint = [
    param.description,
    usual === undefined && isRequired && 'Required',
    usual === undefined && !isRequired && !choices && 'Not set if blank',
    isCoercedDate(param) && 'A date, such as 2025-01-31',
    typesOf(param).includes('array') && 'A JSON list',
    typesOf(param).includes('object') && 'A JSON object',
  ]
    .filter(Boolean)
    .join(' · ');

  if (choices) {
    const blank = usual === undefined ? 'Not set' : `Default (${usual})`;
    return (
      <Select
        form={form}
        name={field}
        label={label}
        hint={hint}
        blank={blank}
        options={choices.map(asTyped)}
      />
    );
  }
  const placeholder = prefill === undefined ? usual : 'Empty';
  return (
    <Text form={form} name={field} label={label} hint={hint} initial={prefill} placeholder={placeholder} />
  );
};
