SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE TYPE public.studydirection AS ENUM (
    'NOT_SET',
    'MINIMIZE',
    'MAXIMIZE'
);
CREATE TYPE public.trialintermediatevaluetype AS ENUM (
    'FINITE',
    'INF_POS',
    'INF_NEG',
    'NAN'
);
CREATE TYPE public.trialstate AS ENUM (
    'RUNNING',
    'COMPLETE',
    'PRUNED',
    'FAIL',
    'WAITING'
);
CREATE TYPE public.trialvaluetype AS ENUM (
    'FINITE',
    'INF_POS',
    'INF_NEG'
);
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.codes_alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.codes_benchmarks (
    id text NOT NULL,
    name text NOT NULL,
    state text NOT NULL,
    settled boolean NOT NULL,
    spec json NOT NULL,
    dataset json NOT NULL,
    elapsed double precision NOT NULL,
    created timestamp without time zone NOT NULL,
    reason text,
    gpus_per_trial double precision,
    source json
);
CREATE TABLE public.codes_datasets (
    name text NOT NULL,
    digest text NOT NULL,
    summary json NOT NULL
);
CREATE TABLE public.codes_generations (
    id text NOT NULL,
    name text NOT NULL,
    state text NOT NULL,
    settled boolean NOT NULL,
    spec json NOT NULL,
    dataset json NOT NULL,
    elapsed double precision NOT NULL,
    created timestamp without time zone NOT NULL,
    solved integer NOT NULL,
    failures json NOT NULL,
    reason text,
    gpus_per_trial double precision,
    base text
);
CREATE TABLE public.codes_status (
    id integer NOT NULL,
    seen timestamp without time zone NOT NULL,
    workers integer NOT NULL,
    busy integer NOT NULL
);
CREATE TABLE public.codes_studies (
    id integer NOT NULL,
    tuning_id text NOT NULL,
    name text NOT NULL,
    architecture text NOT NULL,
    stage text NOT NULL,
    state text NOT NULL,
    reason text,
    plan json
);
CREATE SEQUENCE public.codes_studies_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.codes_studies_id_seq OWNED BY public.codes_studies.id;
CREATE TABLE public.codes_trainings (
    benchmark_id text NOT NULL,
    number integer NOT NULL,
    architecture text NOT NULL,
    modality text NOT NULL,
    setting integer NOT NULL,
    seed bigint NOT NULL,
    config json NOT NULL,
    state text NOT NULL,
    step bigint NOT NULL,
    losses integer NOT NULL,
    seconds double precision NOT NULL,
    reason text,
    pace json,
    total_steps bigint
);
CREATE TABLE public.codes_trials (
    study_id integer NOT NULL,
    number integer NOT NULL,
    state text NOT NULL,
    params json NOT NULL,
    config json NOT NULL,
    step bigint NOT NULL,
    total_steps bigint NOT NULL,
    losses integer NOT NULL,
    seconds double precision NOT NULL,
    training_seconds double precision NOT NULL,
    metrics json NOT NULL,
    curve json NOT NULL,
    reason text,
    lae99 double precision,
    latency double precision,
    "position" integer
);
CREATE TABLE public.codes_tunings (
    id text NOT NULL,
    name text NOT NULL,
    state text NOT NULL,
    settled boolean NOT NULL,
    spec json NOT NULL,
    dataset json NOT NULL,
    elapsed double precision NOT NULL,
    created timestamp without time zone NOT NULL,
    reason text,
    gpus_per_trial double precision,
    chosen json,
    timer json,
    extension json
);
CREATE TABLE public.studies (
    study_id integer NOT NULL,
    study_name character varying(512) NOT NULL
);
CREATE SEQUENCE public.studies_study_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.studies_study_id_seq OWNED BY public.studies.study_id;
CREATE TABLE public.study_directions (
    study_direction_id integer NOT NULL,
    direction public.studydirection NOT NULL,
    study_id integer NOT NULL,
    objective integer NOT NULL
);
CREATE SEQUENCE public.study_directions_study_direction_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.study_directions_study_direction_id_seq OWNED BY public.study_directions.study_direction_id;
CREATE TABLE public.study_system_attributes (
    study_system_attribute_id integer NOT NULL,
    study_id integer,
    key character varying(512),
    value_json text
);
CREATE SEQUENCE public.study_system_attributes_study_system_attribute_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.study_system_attributes_study_system_attribute_id_seq OWNED BY public.study_system_attributes.study_system_attribute_id;
CREATE TABLE public.study_user_attributes (
    study_user_attribute_id integer NOT NULL,
    study_id integer,
    key character varying(512),
    value_json text
);
CREATE SEQUENCE public.study_user_attributes_study_user_attribute_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.study_user_attributes_study_user_attribute_id_seq OWNED BY public.study_user_attributes.study_user_attribute_id;
CREATE TABLE public.trial_heartbeats (
    trial_heartbeat_id integer NOT NULL,
    trial_id integer NOT NULL,
    heartbeat timestamp without time zone NOT NULL
);
CREATE SEQUENCE public.trial_heartbeats_trial_heartbeat_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.trial_heartbeats_trial_heartbeat_id_seq OWNED BY public.trial_heartbeats.trial_heartbeat_id;
CREATE TABLE public.trial_intermediate_values (
    trial_intermediate_value_id integer NOT NULL,
    trial_id integer NOT NULL,
    step integer NOT NULL,
    intermediate_value double precision,
    intermediate_value_type public.trialintermediatevaluetype NOT NULL
);
CREATE SEQUENCE public.trial_intermediate_values_trial_intermediate_value_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.trial_intermediate_values_trial_intermediate_value_id_seq OWNED BY public.trial_intermediate_values.trial_intermediate_value_id;
CREATE TABLE public.trial_params (
    param_id integer NOT NULL,
    trial_id integer,
    param_name character varying(512),
    param_value double precision,
    distribution_json text
);
CREATE SEQUENCE public.trial_params_param_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.trial_params_param_id_seq OWNED BY public.trial_params.param_id;
CREATE TABLE public.trial_system_attributes (
    trial_system_attribute_id integer NOT NULL,
    trial_id integer,
    key character varying(512),
    value_json text
);
CREATE SEQUENCE public.trial_system_attributes_trial_system_attribute_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.trial_system_attributes_trial_system_attribute_id_seq OWNED BY public.trial_system_attributes.trial_system_attribute_id;
CREATE TABLE public.trial_user_attributes (
    trial_user_attribute_id integer NOT NULL,
    trial_id integer,
    key character varying(512),
    value_json text
);
CREATE SEQUENCE public.trial_user_attributes_trial_user_attribute_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.trial_user_attributes_trial_user_attribute_id_seq OWNED BY public.trial_user_attributes.trial_user_attribute_id;
CREATE TABLE public.trial_values (
    trial_value_id integer NOT NULL,
    trial_id integer NOT NULL,
    objective integer NOT NULL,
    value double precision,
    value_type public.trialvaluetype NOT NULL
);
CREATE SEQUENCE public.trial_values_trial_value_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.trial_values_trial_value_id_seq OWNED BY public.trial_values.trial_value_id;
CREATE TABLE public.trials (
    trial_id integer NOT NULL,
    number integer,
    study_id integer,
    state public.trialstate NOT NULL,
    datetime_start timestamp without time zone,
    datetime_complete timestamp without time zone
);
CREATE SEQUENCE public.trials_trial_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.trials_trial_id_seq OWNED BY public.trials.trial_id;
CREATE TABLE public.version_info (
    version_info_id integer NOT NULL,
    schema_version integer,
    library_version character varying(256),
    CONSTRAINT version_info_version_info_id_check CHECK ((version_info_id = 1))
);
ALTER TABLE ONLY public.codes_studies ALTER COLUMN id SET DEFAULT nextval('public.codes_studies_id_seq'::regclass);
ALTER TABLE ONLY public.studies ALTER COLUMN study_id SET DEFAULT nextval('public.studies_study_id_seq'::regclass);
ALTER TABLE ONLY public.study_directions ALTER COLUMN study_direction_id SET DEFAULT nextval('public.study_directions_study_direction_id_seq'::regclass);
ALTER TABLE ONLY public.study_system_attributes ALTER COLUMN study_system_attribute_id SET DEFAULT nextval('public.study_system_attributes_study_system_attribute_id_seq'::regclass);
ALTER TABLE ONLY public.study_user_attributes ALTER COLUMN study_user_attribute_id SET DEFAULT nextval('public.study_user_attributes_study_user_attribute_id_seq'::regclass);
ALTER TABLE ONLY public.trial_heartbeats ALTER COLUMN trial_heartbeat_id SET DEFAULT nextval('public.trial_heartbeats_trial_heartbeat_id_seq'::regclass);
ALTER TABLE ONLY public.trial_intermediate_values ALTER COLUMN trial_intermediate_value_id SET DEFAULT nextval('public.trial_intermediate_values_trial_intermediate_value_id_seq'::regclass);
ALTER TABLE ONLY public.trial_params ALTER COLUMN param_id SET DEFAULT nextval('public.trial_params_param_id_seq'::regclass);
ALTER TABLE ONLY public.trial_system_attributes ALTER COLUMN trial_system_attribute_id SET DEFAULT nextval('public.trial_system_attributes_trial_system_attribute_id_seq'::regclass);
ALTER TABLE ONLY public.trial_user_attributes ALTER COLUMN trial_user_attribute_id SET DEFAULT nextval('public.trial_user_attributes_trial_user_attribute_id_seq'::regclass);
ALTER TABLE ONLY public.trial_values ALTER COLUMN trial_value_id SET DEFAULT nextval('public.trial_values_trial_value_id_seq'::regclass);
ALTER TABLE ONLY public.trials ALTER COLUMN trial_id SET DEFAULT nextval('public.trials_trial_id_seq'::regclass);
INSERT INTO public.alembic_version VALUES ('v3.2.0.a');
INSERT INTO public.codes_alembic_version VALUES ('0004');
INSERT INTO public.codes_datasets VALUES ('dataset_1-d75059b5', 'd75059b5ef234dd8ab0330a69efa20665784f599e03fe4cdb0b8f8558be32e16', '{"labels": ["Tgas", "e-", "H-", "H", "He", "H2", "H+", "He+", "H2+", "He++"], "parameter_names": [], "time_unit": "yr", "temperature": "Tgas", "digest": "d75059b5ef234dd8ab0330a69efa20665784f599e03fe4cdb0b8f8558be32e16", "trajectories": {"train": 14, "validation": 2, "test": 4}, "n_timesteps": 5, "n_quantities": 10, "n_parameters": 0, "own_times": false, "time_range": [0.08, 10000.0]}');
INSERT INTO public.codes_studies VALUES (2, 't75f8db1044', 't75f8db1044-latent_poly', 'latent_poly', 'search', 'completed', NULL, '{"space": {"activation": ["silu", "gelu", "leakyrelu"], "optimizer": ["soap", "adamw"], "learning_rate": {"low": 0.004, "high": 0.03, "log": true, "step": null}, "weight_decay": {"low": 0.0001, "high": 0.1, "log": true, "step": null}, "smooth_l1_beta": {"low": 0.003, "high": 0.1, "log": true, "step": null}, "coder_width": {"low": 32, "high": 152, "log": true, "step": null}, "coder_layers": {"low": 1, "high": 3, "log": false, "step": null}, "latent_size": {"low": 6, "high": 38, "log": true, "step": null}, "first_derivative_weight": 0.0, "degree": {"low": 1, "high": 6, "log": false, "step": null}, "batch_size": 32}, "steps": 20, "epochs": 20, "trials": 2, "population": 3, "trial_seconds": 0.0, "shortened": false, "starts": [{"activation": "silu", "coder_layers": 3, "coder_width": 32, "degree": 2, "latent_size": 6, "learning_rate": 0.006, "optimizer": "soap", "weight_decay": 0.0001, "smooth_l1_beta": 0.010000000000000002}], "round": 0, "first": 0}');
INSERT INTO public.codes_studies VALUES (1, 't75f8db1044', 't75f8db1044-fully_connected', 'fully_connected', 'search', 'completed', NULL, '{"space": {"activation": ["silu", "gelu", "leakyrelu"], "optimizer": ["soap", "adamw"], "learning_rate": {"low": 0.004, "high": 0.03, "log": true, "step": null}, "weight_decay": {"low": 0.0001, "high": 0.1, "log": true, "step": null}, "smooth_l1_beta": {"low": 0.003, "high": 0.1, "log": true, "step": null}, "hidden_width": {"low": 4, "high": 12, "log": true, "step": null}, "hidden_layers": 1, "batch_size": 32}, "steps": 60, "epochs": 20, "trials": 2, "population": 3, "trial_seconds": 0.0, "shortened": false, "starts": [{"activation": "silu", "hidden_width": 12, "learning_rate": 0.006, "optimizer": "soap", "weight_decay": 0.0001, "smooth_l1_beta": 0.010000000000000002}], "round": 0, "first": 0}');
INSERT INTO public.codes_studies VALUES (3, 't75f8db1044', 't75f8db1044-fully_connected-final', 'fully_connected', 'final', 'completed', NULL, '{"space": {"activation": "silu", "batch_size": 32, "hidden_layers": 1, "hidden_width": 12, "learning_rate": 0.006, "optimizer": "soap", "weight_decay": 0.0001, "smooth_l1_beta": 0.010000000000000002}, "steps": 240, "epochs": null, "trials": 1, "population": 2, "trial_seconds": 0.0, "shortened": false, "starts": [], "round": 0, "first": 0}');
INSERT INTO public.codes_studies VALUES (4, 't5ed70df804', 't5ed70df804-fully_connected', 'fully_connected', 'search', 'running', NULL, '{"space": {"activation": ["silu", "gelu", "leakyrelu"], "optimizer": ["soap", "adamw"], "learning_rate": {"low": 0.004, "high": 0.03, "log": true, "step": null}, "weight_decay": {"low": 0.0001, "high": 0.1, "log": true, "step": null}, "smooth_l1_beta": {"low": 0.003, "high": 0.1, "log": true, "step": null}, "hidden_width": {"low": 4, "high": 12, "log": true, "step": null}, "hidden_layers": 1, "batch_size": 32}, "steps": 180, "epochs": 60, "trials": 9, "population": 3, "trial_seconds": 0.0, "shortened": false, "starts": [{"activation": "silu", "hidden_width": 12, "learning_rate": 0.006, "optimizer": "soap", "weight_decay": 0.0001, "smooth_l1_beta": 0.010000000000000002}, {"activation": "gelu", "hidden_width": 4, "learning_rate": 0.006426474301498067, "optimizer": "adamw", "weight_decay": 0.005206206321210835, "smooth_l1_beta": 0.06875114152197519}], "round": 0, "first": 0}');
INSERT INTO public.codes_trials VALUES (2, 0, 'complete', '{"activation": "silu", "coder_layers": 3, "coder_width": 32, "degree": 2, "latent_size": 6, "learning_rate": 0.006, "optimizer": "soap", "weight_decay": 0.0001, "smooth_l1_beta": 0.010000000000000002}', '{"activation": "silu", "batch_size": 32, "coder_layers": 3, "coder_width": 32, "degree": 2, "first_derivative_weight": 0.0, "latent_size": 6, "learning_rate": 0.006, "optimizer": "soap", "weight_decay": 0.0001, "smooth_l1_beta": 0.010000000000000002}', 20, 20, 0, 1.1103919579999229, 0.17891374400005589, '{"mlae": 2.4788397076979836, "lae99": 6.633236255645753, "lae100": 6.700774110136487, "temperature_lae": 0.6703728547848664, "mlae_copy": 0.9413996625067981, "mlae_iterative": 2.4788397076979836, "latency": 1.1550627007054694e-06, "reference_seconds": 0.003098310000041238, "parameter_count": 5340}', '[{"step": 3, "epoch": 3.0, "seconds": 0.019649161000074855, "train_mlae": 2.2216030184994815, "mlae": 2.8001708032648644, "mae": 961.0440862785321, "rung": 0.125, "lae99": 8.06289836883545}, {"step": 6, "epoch": 6.0, "seconds": 0.04766580500006512, "train_mlae": 2.1671990749989614, "mlae": 2.6908611498976778, "mae": 956.5796730775921, "rung": 0.25, "lae99": 7.721937365531922}, {"step": 9, "epoch": 9.0, "seconds": 0.07974184200008949, "train_mlae": 2.1249158492089935, "mlae": 2.608623033881719, "mae": 956.0325438373012}, {"step": 12, "epoch": 12.0, "seconds": 0.11582846100009192, "train_mlae": 2.0897506493300657, "mlae": 2.5503606006399053, "mae": 956.9694240907297, "rung": 0.5, "lae99": 7.081467685699463}, {"step": 15, "epoch": 15.0, "seconds": 0.15034738899998956, "train_mlae": 2.0606985628276706, "mlae": 2.509345642134197, "mae": 957.7596424247481}, {"step": 18, "epoch": 18.0, "seconds": 0.16829181299999618, "train_mlae": 2.0453428626056054, "mlae": 2.485315306694788, "mae": 958.4610656936139}, {"step": 20, "epoch": 20.0, "seconds": 0.17891374400005589, "train_mlae": 2.0408329033848673, "mlae": 2.4788397076979836, "mae": 958.5852706872578}]', 'trained for all 20 steps', 6.633236255645753, 1.1550627007054694e-06, 0);
INSERT INTO public.codes_trials VALUES (1, 0, 'complete', '{"activation": "silu", "hidden_width": 12, "learning_rate": 0.006, "optimizer": "soap", "weight_decay": 0.0001, "smooth_l1_beta": 0.010000000000000002}', '{"activation": "silu", "batch_size": 32, "hidden_layers": 1, "hidden_width": 12, "learning_rate": 0.006, "optimizer": "soap", "weight_decay": 0.0001, "smooth_l1_beta": 0.010000000000000002}', 60, 60, 0, 1.4467222919998903, 0.6167290949999824, '{"mlae": 2.0992967802637796, "lae99": 5.126089911460879, "lae100": 5.53672891182604, "temperature_lae": 0.637224650433151, "mlae_copy": 0.9413996625067981, "mlae_iterative": 2.09929678026378, "latency": 3.195595703053833e-07, "reference_seconds": 0.0029606520000697856, "parameter_count": 274}', '[{"step": 8, "epoch": 2.6666666666666665, "seconds": 0.09299730199995793, "train_mlae": 2.1799811672704568, "mlae": 2.905626105739429, "mae": 852.300315281492, "rung": 0.125, "lae99": 7.25694875240326}, {"step": 16, "epoch": 5.333333333333333, "seconds": 0.1674479099999644, "train_mlae": 2.032451569110973, "mlae": 2.6702164215819515, "mae": 891.8498245046432, "rung": 0.25, "lae99": 6.5803384542465215}, {"step": 24, "epoch": 8.0, "seconds": 0.25139406699997835, "train_mlae": 1.9219927650410848, "mlae": 2.4983430993957283, "mae": 909.0004051395882}, {"step": 32, "epoch": 10.666666666666666, "seconds": 0.2781116649999831, "train_mlae": 1.8278692280574516, "mlae": 2.3482079411911707, "mae": 925.3336639893776, "rung": 0.5, "lae99": 5.6921378421783455}, {"step": 40, "epoch": 13.333333333333334, "seconds": 0.5840545559999555, "train_mlae": 1.7549736781181406, "mlae": 2.2304597280193548, "mae": 934.0212194694898}, {"step": 48, "epoch": 16.0, "seconds": 0.5965311449999717, "train_mlae": 1.7067571831898873, "mlae": 2.1499833643493655, "mae": 937.8329611551999}, {"step": 56, "epoch": 18.666666666666668, "seconds": 0.6084308529999589, "train_mlae": 1.67941567619961, "mlae": 2.1071743118356427, "mae": 939.1967825161056}, {"step": 60, "epoch": 20.0, "seconds": 0.6167290949999824, "train_mlae": 1.67449540324656, "mlae": 2.09929678026378, "mae": 939.5559607671566}]', 'trained for all 60 steps', 5.126089911460879, 3.195595703053833e-07, 0);
INSERT INTO public.codes_trials VALUES (2, 1, 'complete', '{"activation": "gelu", "coder_layers": 1, "coder_width": 33, "degree": 3, "latent_size": 14, "learning_rate": 0.013676544452447674, "optimizer": "soap", "weight_decay": 0.0003642342009229967, "smooth_l1_beta": 0.05496670918918684}', '{"activation": "gelu", "batch_size": 32, "coder_layers": 1, "coder_width": 33, "degree": 3, "first_derivative_weight": 0.0, "latent_size": 14, "learning_rate": 0.013676544452447674, "optimizer": "soap", "weight_decay": 0.0003642342009229967, "smooth_l1_beta": 0.05496670918918684}', 20, 20, 0, 1.1402340060000142, 0.187967424000135, '{"mlae": 1.8138946527239073, "lae99": 5.450099616050726, "lae100": 6.60805197572062, "temperature_lae": 0.637392913034489, "mlae_copy": 0.9413996625067981, "mlae_iterative": 1.8138946527239075, "latency": 7.840212468487841e-07, "reference_seconds": 0.0030563920000759026, "parameter_count": 1716}', '[{"step": 3, "epoch": 3.0, "seconds": 0.022004218000006404, "train_mlae": 2.0820824741369828, "mlae": 2.644948612151955, "mae": 998.9095250595107, "rung": 0.125, "lae99": 5.78828880786896}, {"step": 6, "epoch": 6.0, "seconds": 0.04748640900004375, "train_mlae": 1.9154986306256145, "mlae": 2.3705216595082104, "mae": 990.0264304342383, "rung": 0.25, "lae99": 4.972455248832707}, {"step": 9, "epoch": 9.0, "seconds": 0.07975152000005892, "train_mlae": 1.8438642970503456, "mlae": 2.159355854438127, "mae": 979.7242107093501}, {"step": 12, "epoch": 12.0, "seconds": 0.10424277300000995, "train_mlae": 1.791630395156561, "mlae": 2.004911267299861, "mae": 967.6338780041334, "rung": 0.5, "lae99": 5.456339712142949}, {"step": 15, "epoch": 15.0, "seconds": 0.1294523220000201, "train_mlae": 1.7469335641956463, "mlae": 1.8889373000211165, "mae": 956.7394323405783}, {"step": 18, "epoch": 18.0, "seconds": 0.16310926400012704, "train_mlae": 1.728431871599905, "mlae": 1.8299327068885005, "mae": 947.8130388894082}, {"step": 20, "epoch": 20.0, "seconds": 0.187967424000135, "train_mlae": 1.7219917765666939, "mlae": 1.8138946527239075, "mae": 945.111927121687}]', 'trained for all 20 steps', 5.450099616050726, 7.840212468487841e-07, 1);
INSERT INTO public.codes_trials VALUES (3, 0, 'complete', '{}', '{"activation": "silu", "batch_size": 32, "hidden_layers": 1, "hidden_width": 12, "learning_rate": 0.006, "optimizer": "soap", "weight_decay": 0.0001, "smooth_l1_beta": 0.010000000000000002}', 240, 240, 0, 1.2878810190001104, 0.61697531599998, '{"mlae": 0.8985450796876652, "lae99": 3.1470246553421166, "lae100": 5.995584312339971, "temperature_lae": 0.3592352353303532, "mlae_copy": 0.9413996625067981, "mlae_iterative": 0.8985450796876651, "mlae_stepped": 8.946251117053425, "mlae_stepped_copy": 2.3499489982120654, "latency": 3.031468229062988e-07, "reference_seconds": 0.0030427570000028936, "parameter_count": 274}', '[{"step": 30, "epoch": 10.0, "seconds": 0.12222317299995211, "train_mlae": 1.751741023366145, "mlae": 2.2217200177547873, "mae": 936.6635750991555}, {"step": 60, "epoch": 20.0, "seconds": 0.2286291819999633, "train_mlae": 1.2558346397333022, "mlae": 1.368232842450157, "mae": 933.0160739535042}, {"step": 90, "epoch": 30.0, "seconds": 0.2781095999999934, "train_mlae": 0.8857220153485993, "mlae": 1.0887939270849911, "mae": 826.8474624503043}, {"step": 120, "epoch": 40.0, "seconds": 0.323943518999954, "train_mlae": 0.7346987421928232, "mlae": 0.9864747839909391, "mae": 644.2951015341359}, {"step": 150, "epoch": 50.0, "seconds": 0.4384459129998959, "train_mlae": 0.6729897772745586, "mlae": 0.9329426204385571, "mae": 641.1120874466546}, {"step": 180, "epoch": 60.0, "seconds": 0.5046913629998926, "train_mlae": 0.6385781276117753, "mlae": 0.9301757097706765, "mae": 662.282545505026}, {"step": 210, "epoch": 70.0, "seconds": 0.5449705039999344, "train_mlae": 0.6277242437080895, "mlae": 0.8968195343016113, "mae": 612.6032973056459}, {"step": 240, "epoch": 80.0, "seconds": 0.61697531599998, "train_mlae": 0.6198251394499028, "mlae": 0.8985450796876651, "mae": 607.1509254056267}]', 'trained for all 240 steps', 3.1470246553421166, 3.031468229062988e-07, 0);
INSERT INTO public.codes_trials VALUES (1, 1, 'complete', '{"activation": "gelu", "hidden_width": 4, "learning_rate": 0.006426474301498067, "optimizer": "adamw", "weight_decay": 0.005206206321210835, "smooth_l1_beta": 0.06875114152197519}', '{"activation": "gelu", "batch_size": 32, "hidden_layers": 1, "hidden_width": 4, "learning_rate": 0.006426474301498067, "optimizer": "adamw", "weight_decay": 0.005206206321210835, "smooth_l1_beta": 0.06875114152197519}', 60, 60, 0, 1.0921372430001384, 0.29104734500015184, '{"mlae": 1.8059990344840515, "lae99": 6.553342981338509, "lae100": 8.164341172289006, "temperature_lae": 0.7223928176356027, "mlae_copy": 0.9413996625067981, "mlae_iterative": 1.8059990344840517, "latency": 3.1425730133541103e-07, "reference_seconds": 0.0030825010002217823, "parameter_count": 98}', '[{"step": 8, "epoch": 2.6666666666666665, "seconds": 0.07025259500005632, "train_mlae": 2.2979729628737124, "mlae": 2.6361683777013085, "mae": 965.8803441100401, "rung": 0.125, "lae99": 6.593672451972963}, {"step": 16, "epoch": 5.333333333333333, "seconds": 0.14587876800010235, "train_mlae": 2.1294215217416035, "mlae": 2.3732918135390055, "mae": 947.1400354691541, "rung": 0.25, "lae99": 5.212567939758302}, {"step": 24, "epoch": 8.0, "seconds": 0.21857774200009317, "train_mlae": 2.0250086274725745, "mlae": 2.2147207692441304, "mae": 954.9096582917222}, {"step": 32, "epoch": 10.666666666666666, "seconds": 0.23892323900008705, "train_mlae": 1.9349271417409244, "mlae": 2.0824256577238187, "mae": 971.0728927217534, "rung": 0.5, "lae99": 5.6906841373443635}, {"step": 40, "epoch": 13.333333333333334, "seconds": 0.2632259870000553, "train_mlae": 1.8630727460147571, "mlae": 1.9574696309367394, "mae": 977.6822023617324}, {"step": 48, "epoch": 16.0, "seconds": 0.2725021140000763, "train_mlae": 1.8044942317795472, "mlae": 1.8551432752397066, "mae": 980.6320980002629}, {"step": 56, "epoch": 18.666666666666668, "seconds": 0.28108658400014974, "train_mlae": 1.7703489720097716, "mlae": 1.8130187828894733, "mae": 981.8163114644345}, {"step": 60, "epoch": 20.0, "seconds": 0.29104734500015184, "train_mlae": 1.7646129240546984, "mlae": 1.8059990344840517, "mae": 982.2553832411776}]', 'trained for all 60 steps', 6.553342981338509, 3.1425730133541103e-07, 1);
INSERT INTO public.codes_trials VALUES (4, 0, 'complete', '{"activation": "silu", "hidden_width": 12, "learning_rate": 0.006, "optimizer": "soap", "weight_decay": 0.0001, "smooth_l1_beta": 0.010000000000000002}', '{"activation": "silu", "batch_size": 32, "hidden_layers": 1, "hidden_width": 12, "learning_rate": 0.006, "optimizer": "soap", "weight_decay": 0.0001, "smooth_l1_beta": 0.010000000000000002}', 180, 180, 0, 1.1203947159998506, 0.46496254499993483, '{"mlae": 0.9766235660729197, "lae99": 4.054964776039134, "lae100": 6.1602730988352015, "temperature_lae": 0.44430365004603994, "mlae_copy": 0.9413996625067981, "mlae_iterative": 0.9766235660729196, "latency": 3.1067309569365875e-07, "reference_seconds": 0.0030410329999313035, "parameter_count": 274}', '[{"step": 23, "epoch": 7.666666666666667, "seconds": 0.06034963299998708, "train_mlae": 1.8836781100149727, "mlae": 2.4348104863441598, "mae": 915.6938625852632, "rung": 0.125, "lae99": 5.916948709487915}, {"step": 46, "epoch": 15.333333333333334, "seconds": 0.11696573400001853, "train_mlae": 1.5166706048860472, "mlae": 1.7623967357205, "mae": 951.4473861446759, "rung": 0.25, "lae99": 4.785589675903325}, {"step": 69, "epoch": 23.0, "seconds": 0.16901620199996614, "train_mlae": 1.1469732911166008, "mlae": 1.228472091324544, "mae": 927.0215986339882}, {"step": 92, "epoch": 30.666666666666668, "seconds": 0.20695674799992503, "train_mlae": 0.9261571578176724, "mlae": 1.0814075597925026, "mae": 862.9276651239669, "rung": 0.5, "lae99": 5.410917477607727}, {"step": 115, "epoch": 38.333333333333336, "seconds": 0.30980284099985056, "train_mlae": 0.8002529268476288, "mlae": 1.0200064321148061, "mae": 734.8541638316096}, {"step": 138, "epoch": 46.0, "seconds": 0.3560463579998441, "train_mlae": 0.7472683692257108, "mlae": 1.0004092470639327, "mae": 717.4242517736275}, {"step": 161, "epoch": 53.666666666666664, "seconds": 0.4296934899999769, "train_mlae": 0.7241783480011067, "mlae": 0.978365021718111, "mae": 745.5711720914425}, {"step": 180, "epoch": 60.0, "seconds": 0.46496254499993483, "train_mlae": 0.7151523146889535, "mlae": 0.9766235660729196, "mae": 735.8062569592861}]', 'trained for all 180 steps', 4.054964776039134, 3.1067309569365875e-07, 0);
INSERT INTO public.codes_trials VALUES (4, 1, 'complete', '{"activation": "gelu", "hidden_width": 4, "learning_rate": 0.006426474301498067, "optimizer": "adamw", "weight_decay": 0.005206206321210835, "smooth_l1_beta": 0.06875114152197519}', '{"activation": "gelu", "batch_size": 32, "hidden_layers": 1, "hidden_width": 4, "learning_rate": 0.006426474301498067, "optimizer": "adamw", "weight_decay": 0.005206206321210835, "smooth_l1_beta": 0.06875114152197519}', 180, 180, 0, 1.3459164829998826, 0.36255461600012495, '{"mlae": 1.3759254440698936, "lae99": 7.057074704170237, "lae100": 8.875924575676127, "temperature_lae": 0.43749187927672145, "mlae_copy": 0.9413996625067981, "mlae_iterative": 1.3759254440698936, "latency": 3.1986418704530737e-07, "reference_seconds": 0.0030298320000383683, "parameter_count": 98}', '[{"step": 23, "epoch": 7.666666666666667, "seconds": 0.04060952099996484, "train_mlae": 1.9927715231586758, "mlae": 2.1726422111441175, "mae": 958.6732344325226, "rung": 0.125, "lae99": 5.440412054061892}, {"step": 46, "epoch": 15.333333333333334, "seconds": 0.12498246899997412, "train_mlae": 1.6364649701787144, "mlae": 1.6966209061712483, "mae": 982.0659378209835, "rung": 0.25, "lae99": 7.458737921714797}, {"step": 69, "epoch": 23.0, "seconds": 0.17928240600008394, "train_mlae": 1.350099818456959, "mlae": 1.6300050811070672, "mae": 954.2837378200783}, {"step": 92, "epoch": 30.666666666666668, "seconds": 0.21648855500006903, "train_mlae": 1.25041009943399, "mlae": 1.5325029744181393, "mae": 901.943744564369, "rung": 0.5, "lae99": 7.310289855003375}, {"step": 115, "epoch": 38.333333333333336, "seconds": 0.2889160400001174, "train_mlae": 1.1984743855604174, "mlae": 1.481907118201896, "mae": 771.1424081215533}, {"step": 138, "epoch": 46.0, "seconds": 0.3119788530001415, "train_mlae": 1.1721014475886002, "mlae": 1.4548253133368143, "mae": 691.9290549734483}, {"step": 161, "epoch": 53.666666666666664, "seconds": 0.3364326550000669, "train_mlae": 1.1586042589148884, "mlae": 1.3888365173490782, "mae": 693.8020866254404}, {"step": 180, "epoch": 60.0, "seconds": 0.36255461600012495, "train_mlae": 1.153280485472753, "mlae": 1.3759254440698936, "mae": 685.3141855326732}]', 'trained for all 180 steps', 7.057074704170237, 3.1986418704530737e-07, 1);
INSERT INTO public.codes_trials VALUES (4, 2, 'complete', '{"activation": "leakyrelu", "hidden_width": 4, "learning_rate": 0.0045195915553511495, "optimizer": "soap", "weight_decay": 0.019946075892924506, "smooth_l1_beta": 0.03825075294588385}', '{"activation": "leakyrelu", "batch_size": 32, "hidden_layers": 1, "hidden_width": 4, "learning_rate": 0.0045195915553511495, "optimizer": "soap", "weight_decay": 0.019946075892924506, "smooth_l1_beta": 0.03825075294588385}', 180, 180, 0, 1.4394408330000488, 0.6783709119999912, '{"mlae": 1.7237238113803608, "lae99": 5.192881464958205, "lae100": 7.955652185191086, "temperature_lae": 0.5015662493367922, "mlae_copy": 0.9413996625067981, "mlae_iterative": 1.7237238113803606, "latency": 3.044209006404938e-07, "reference_seconds": 0.003042866999976468, "parameter_count": 98}', '[{"step": 23, "epoch": 7.666666666666667, "seconds": 0.1023897869999928, "train_mlae": 2.1831848803156473, "mlae": 2.486445786421276, "mae": 944.0096017032927, "rung": 0.125, "lae99": 5.992413387298584}, {"step": 46, "epoch": 15.333333333333334, "seconds": 0.22095617200000106, "train_mlae": 1.9517973655226508, "mlae": 2.1115756494292146, "mae": 862.8079150949561, "rung": 0.25, "lae99": 5.670904684066773}, {"step": 69, "epoch": 23.0, "seconds": 0.31391926000003423, "train_mlae": 1.7947278602410126, "mlae": 1.9347999954042074, "mae": 839.8090201112242}, {"step": 92, "epoch": 30.666666666666668, "seconds": 0.3429547949999687, "train_mlae": 1.6862637513032257, "mlae": 1.8670417297662503, "mae": 794.0274599771737, "rung": 0.5, "lae99": 5.527797174453746}, {"step": 115, "epoch": 38.333333333333336, "seconds": 0.46642111999994995, "train_mlae": 1.6220208684097939, "mlae": 1.8006439459335848, "mae": 787.6207021675228}, {"step": 138, "epoch": 46.0, "seconds": 0.5359772299999577, "train_mlae": 1.5861366203298228, "mlae": 1.7459090133307196, "mae": 769.4254661981357}, {"step": 161, "epoch": 53.666666666666664, "seconds": 0.6284781809999913, "train_mlae": 1.5611940178654986, "mlae": 1.7230553354348754, "mae": 781.3048210977479}, {"step": 180, "epoch": 60.0, "seconds": 0.6783709119999912, "train_mlae": 1.5536993406255708, "mlae": 1.7237238113803606, "mae": 780.2322344168081}]', 'trained for all 180 steps', 5.192881464958205, 3.044209006404938e-07, 2);
INSERT INTO public.codes_trials VALUES (4, 3, 'pruned', '{"activation": "silu", "hidden_width": 12, "learning_rate": 0.004, "optimizer": "soap", "weight_decay": 0.0019624721916753365, "smooth_l1_beta": 0.003}', '{"activation": "silu", "batch_size": 32, "hidden_layers": 1, "hidden_width": 12, "learning_rate": 0.004, "optimizer": "soap", "weight_decay": 0.0019624721916753365, "smooth_l1_beta": 0.003}', 23, 180, 0, 0.17428037499996663, 0.08954775199993037, '{"early_latency": 3.282177418122969e-07}', '[{"step": 23, "epoch": 7.666666666666667, "seconds": 0.08954775199993037, "train_mlae": 2.0369015463451676, "mlae": 2.6859037173373017, "mae": 899.1161562210011, "rung": 0.125, "lae99": 6.591052293777467}]', 'at 1/8 of its length, 2 of 4 trials had a better Pareto rank', NULL, NULL, 3);
INSERT INTO public.codes_trials VALUES (4, 4, 'running', '{"activation": "silu", "hidden_width": 12, "learning_rate": 0.02284517259023616, "optimizer": "soap", "weight_decay": 0.0001, "smooth_l1_beta": 0.024733773300982833}', '{"activation": "silu", "batch_size": 32, "hidden_layers": 1, "hidden_width": 12, "learning_rate": 0.02284517259023616, "optimizer": "soap", "weight_decay": 0.0001, "smooth_l1_beta": 0.024733773300982833}', 46, 180, 0, 0.2780290700000023, 0.1479452550000815, '{"early_latency": 3.359020789903205e-07}', '[{"step": 23, "epoch": 7.666666666666667, "seconds": 0.05418037300000833, "train_mlae": 0.9836854248093398, "mlae": 1.1117625987257775, "mae": 730.9800154071811, "rung": 0.125, "lae99": 4.476041278839116}, {"step": 46, "epoch": 15.333333333333334, "seconds": 0.1479452550000815, "train_mlae": 0.6970650492757487, "mlae": 0.950865140634362, "mae": 456.654211767641, "rung": 0.25, "lae99": 2.975375087261218}]', NULL, NULL, NULL, NULL);
INSERT INTO public.codes_tunings VALUES ('t75f8db1044', 'finished', 'completed', true, '{"dataset": "dataset_1-d75059b5", "name": "finished", "architectures": ["fully_connected", "latent_poly"], "epochs": 20, "budget": null, "seed": 42, "gpus_per_trial": null, "data": {"log10": null, "log10_params": null, "floor": null, "normalisation": "minmax", "per_quantity": true, "log_time": null, "subset_factor": 1, "weights": {}, "relative_floor": null, "time_unit": null, "parameter_names": null, "temperature": null}, "trials": 2, "trial_time": null, "protocol": "default", "objective": "pareto", "max_error": null, "max_latency": null, "deploy": {"device": null, "batch_size": 4096, "runtime": "python"}, "sampler": "nsga2", "pruning": true, "warm_start": true, "stall": null, "population": null, "spaces": {"all": {"hidden_width": {"low": 4, "high": 12}, "hidden_layers": 1, "batch_size": 32}}}', '{"labels": ["Tgas", "e-", "H-", "H", "He", "H2", "H+", "He+", "H2+", "He++"], "parameter_names": [], "time_unit": "yr", "temperature": "Tgas", "digest": "d75059b5ef234dd8ab0330a69efa20665784f599e03fe4cdb0b8f8558be32e16", "trajectories": {"train": 14, "validation": 2, "test": 4}, "n_timesteps": 5, "n_quantities": 10, "n_parameters": 0, "own_times": false, "time_range": [0.08, 10000.0], "error_unit": "dex"}', 15.241223988000002, '2027-01-06 06:31:23.6181', 'all trials have run', 0, '{"trial": [1, 0], "model": [3, 0], "stable": true, "note": "Over 100 equal steps, as a simulation takes them, this model ends far off. For those, tune `relaxation`, or give a larger budget."}', '{"device": "AMD EPYC (AVX2)", "reference_seconds": 0.0029606520000697856}', NULL);
INSERT INTO public.codes_tunings VALUES ('t5ed70df804', 'paused', 'paused', true, '{"dataset": "dataset_1-d75059b5", "name": "paused", "architectures": ["fully_connected"], "epochs": 60, "budget": null, "seed": 42, "gpus_per_trial": null, "data": {"log10": null, "log10_params": null, "floor": null, "normalisation": "minmax", "per_quantity": true, "log_time": null, "subset_factor": 1, "weights": {}, "relative_floor": null, "time_unit": null, "parameter_names": null, "temperature": null}, "trials": 9, "trial_time": null, "protocol": "default", "objective": "pareto", "max_error": null, "max_latency": null, "deploy": {"device": null, "batch_size": 4096, "runtime": "python"}, "sampler": "nsga2", "pruning": true, "warm_start": true, "stall": null, "population": null, "spaces": {"all": {"hidden_width": {"low": 4, "high": 12}, "hidden_layers": 1, "batch_size": 32}}}', '{"labels": ["Tgas", "e-", "H-", "H", "He", "H2", "H+", "He+", "H2+", "He++"], "parameter_names": [], "time_unit": "yr", "temperature": "Tgas", "digest": "d75059b5ef234dd8ab0330a69efa20665784f599e03fe4cdb0b8f8558be32e16", "trajectories": {"train": 14, "validation": 2, "test": 4}, "n_timesteps": 5, "n_quantities": 10, "n_parameters": 0, "own_times": false, "time_range": [0.08, 10000.0], "error_unit": "dex"}', 4.310672082999986, '2027-01-06 06:31:46.143083', 'interrupted by its user', 0, '{"trial": [4, 0], "model": [4, 0], "stable": false, "note": "No model''s validation rollout stayed finite and beat copying the input. This one is the best for a single step; do not iterate it in a simulation. A larger budget may help."}', '{"device": "AMD EPYC (AVX2)", "reference_seconds": 0.0030410329999313035}', NULL);
INSERT INTO public.studies VALUES (1, 't75f8db1044-fully_connected');
INSERT INTO public.studies VALUES (2, 't75f8db1044-latent_poly');
INSERT INTO public.studies VALUES (3, 't75f8db1044-fully_connected-final');
INSERT INTO public.studies VALUES (4, 't5ed70df804-fully_connected');
INSERT INTO public.study_directions VALUES (1, 'MINIMIZE', 1, 0);
INSERT INTO public.study_directions VALUES (2, 'MINIMIZE', 1, 1);
INSERT INTO public.study_directions VALUES (3, 'MINIMIZE', 2, 0);
INSERT INTO public.study_directions VALUES (4, 'MINIMIZE', 2, 1);
INSERT INTO public.study_directions VALUES (5, 'MINIMIZE', 3, 0);
INSERT INTO public.study_directions VALUES (6, 'MINIMIZE', 3, 1);
INSERT INTO public.study_directions VALUES (7, 'MINIMIZE', 4, 0);
INSERT INTO public.study_directions VALUES (8, 'MINIMIZE', 4, 1);
INSERT INTO public.study_system_attributes VALUES (1, 1, 'study:metric_names', '["lae99", "latency"]');
INSERT INTO public.study_system_attributes VALUES (2, 2, 'study:metric_names', '["lae99", "latency"]');
INSERT INTO public.study_system_attributes VALUES (3, 1, 'codes:sampler', '{"study:metric_names": ["lae99", "latency"]}');
INSERT INTO public.study_system_attributes VALUES (4, 2, 'codes:sampler', '{"study:metric_names": ["lae99", "latency"]}');
INSERT INTO public.study_system_attributes VALUES (5, 3, 'study:metric_names', '["lae99", "latency"]');
INSERT INTO public.study_system_attributes VALUES (6, 3, 'codes:sampler', '{"study:metric_names": ["lae99", "latency"]}');
INSERT INTO public.study_system_attributes VALUES (7, 4, 'study:metric_names', '["lae99", "latency"]');
INSERT INTO public.study_system_attributes VALUES (8, 4, 'codes:sampler', '{"study:metric_names": ["lae99", "latency"]}');
INSERT INTO public.study_user_attributes VALUES (1, 1, 'tuning', '"t75f8db1044"');
INSERT INTO public.study_user_attributes VALUES (2, 1, 'architecture', '"fully_connected"');
INSERT INTO public.study_user_attributes VALUES (3, 1, 'stage', '"search"');
INSERT INTO public.study_user_attributes VALUES (4, 1, 'dataset', '"dataset_1-d75059b5"');
INSERT INTO public.study_user_attributes VALUES (5, 1, 'name', '"finished"');
INSERT INTO public.study_user_attributes VALUES (6, 2, 'tuning', '"t75f8db1044"');
INSERT INTO public.study_user_attributes VALUES (7, 2, 'architecture', '"latent_poly"');
INSERT INTO public.study_user_attributes VALUES (8, 2, 'stage', '"search"');
INSERT INTO public.study_user_attributes VALUES (9, 2, 'dataset', '"dataset_1-d75059b5"');
INSERT INTO public.study_user_attributes VALUES (10, 2, 'name', '"finished"');
INSERT INTO public.study_user_attributes VALUES (11, 3, 'tuning', '"t75f8db1044"');
INSERT INTO public.study_user_attributes VALUES (12, 3, 'architecture', '"fully_connected"');
INSERT INTO public.study_user_attributes VALUES (13, 3, 'stage', '"final"');
INSERT INTO public.study_user_attributes VALUES (14, 3, 'dataset', '"dataset_1-d75059b5"');
INSERT INTO public.study_user_attributes VALUES (15, 3, 'name', '"finished"');
INSERT INTO public.study_user_attributes VALUES (16, 4, 'tuning', '"t5ed70df804"');
INSERT INTO public.study_user_attributes VALUES (17, 4, 'architecture', '"fully_connected"');
INSERT INTO public.study_user_attributes VALUES (18, 4, 'stage', '"search"');
INSERT INTO public.study_user_attributes VALUES (19, 4, 'dataset', '"dataset_1-d75059b5"');
INSERT INTO public.study_user_attributes VALUES (20, 4, 'name', '"paused"');
INSERT INTO public.trial_params VALUES (1, 1, 'activation', 0, '{"name": "CategoricalDistribution", "attributes": {"choices": ["silu", "gelu", "leakyrelu"]}}');
INSERT INTO public.trial_params VALUES (2, 1, 'hidden_width', 12, '{"name": "IntDistribution", "attributes": {"log": true, "step": 1, "low": 4, "high": 12}}');
INSERT INTO public.trial_params VALUES (3, 1, 'learning_rate', 0.006, '{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.004, "high": 0.03, "log": true}}');
INSERT INTO public.trial_params VALUES (4, 1, 'optimizer', 0, '{"name": "CategoricalDistribution", "attributes": {"choices": ["soap", "adamw"]}}');
INSERT INTO public.trial_params VALUES (5, 1, 'weight_decay', 0.0001, '{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.1, "log": true}}');
INSERT INTO public.trial_params VALUES (6, 1, 'smooth_l1_beta', 0.010000000000000002, '{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.003, "high": 0.1, "log": true}}');
INSERT INTO public.trial_params VALUES (7, 2, 'activation', 0, '{"name": "CategoricalDistribution", "attributes": {"choices": ["silu", "gelu", "leakyrelu"]}}');
INSERT INTO public.trial_params VALUES (8, 2, 'coder_layers', 3, '{"name": "IntDistribution", "attributes": {"log": false, "step": 1, "low": 1, "high": 3}}');
INSERT INTO public.trial_params VALUES (9, 2, 'coder_width', 32, '{"name": "IntDistribution", "attributes": {"log": true, "step": 1, "low": 32, "high": 152}}');
INSERT INTO public.trial_params VALUES (10, 2, 'degree', 2, '{"name": "IntDistribution", "attributes": {"log": false, "step": 1, "low": 1, "high": 6}}');
INSERT INTO public.trial_params VALUES (11, 2, 'latent_size', 6, '{"name": "IntDistribution", "attributes": {"log": true, "step": 1, "low": 6, "high": 38}}');
INSERT INTO public.trial_params VALUES (12, 2, 'learning_rate', 0.006, '{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.004, "high": 0.03, "log": true}}');
INSERT INTO public.trial_params VALUES (13, 2, 'optimizer', 0, '{"name": "CategoricalDistribution", "attributes": {"choices": ["soap", "adamw"]}}');
INSERT INTO public.trial_params VALUES (14, 2, 'weight_decay', 0.0001, '{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.1, "log": true}}');
INSERT INTO public.trial_params VALUES (15, 2, 'smooth_l1_beta', 0.010000000000000002, '{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.003, "high": 0.1, "log": true}}');
INSERT INTO public.trial_params VALUES (16, 3, 'activation', 1, '{"name": "CategoricalDistribution", "attributes": {"choices": ["silu", "gelu", "leakyrelu"]}}');
INSERT INTO public.trial_params VALUES (17, 3, 'coder_layers', 1, '{"name": "IntDistribution", "attributes": {"log": false, "step": 1, "low": 1, "high": 3}}');
INSERT INTO public.trial_params VALUES (18, 3, 'coder_width', 33, '{"name": "IntDistribution", "attributes": {"log": true, "step": 1, "low": 32, "high": 152}}');
INSERT INTO public.trial_params VALUES (19, 3, 'degree', 3, '{"name": "IntDistribution", "attributes": {"log": false, "step": 1, "low": 1, "high": 6}}');
INSERT INTO public.trial_params VALUES (20, 3, 'latent_size', 14, '{"name": "IntDistribution", "attributes": {"log": true, "step": 1, "low": 6, "high": 38}}');
INSERT INTO public.trial_params VALUES (21, 3, 'learning_rate', 0.013676544452447674, '{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.004, "high": 0.03, "log": true}}');
INSERT INTO public.trial_params VALUES (22, 3, 'optimizer', 0, '{"name": "CategoricalDistribution", "attributes": {"choices": ["soap", "adamw"]}}');
INSERT INTO public.trial_params VALUES (23, 3, 'weight_decay', 0.0003642342009229967, '{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.1, "log": true}}');
INSERT INTO public.trial_params VALUES (24, 3, 'smooth_l1_beta', 0.05496670918918684, '{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.003, "high": 0.1, "log": true}}');
INSERT INTO public.trial_params VALUES (25, 4, 'activation', 1, '{"name": "CategoricalDistribution", "attributes": {"choices": ["silu", "gelu", "leakyrelu"]}}');
INSERT INTO public.trial_params VALUES (26, 4, 'hidden_width', 4, '{"name": "IntDistribution", "attributes": {"log": true, "step": 1, "low": 4, "high": 12}}');
INSERT INTO public.trial_params VALUES (27, 4, 'learning_rate', 0.006426474301498067, '{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.004, "high": 0.03, "log": true}}');
INSERT INTO public.trial_params VALUES (28, 4, 'optimizer', 1, '{"name": "CategoricalDistribution", "attributes": {"choices": ["soap", "adamw"]}}');
INSERT INTO public.trial_params VALUES (29, 4, 'weight_decay', 0.005206206321210835, '{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.1, "log": true}}');
INSERT INTO public.trial_params VALUES (30, 4, 'smooth_l1_beta', 0.06875114152197519, '{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.003, "high": 0.1, "log": true}}');
INSERT INTO public.trial_params VALUES (31, 6, 'activation', 0, '{"name": "CategoricalDistribution", "attributes": {"choices": ["silu", "gelu", "leakyrelu"]}}');
INSERT INTO public.trial_params VALUES (32, 6, 'hidden_width', 12, '{"name": "IntDistribution", "attributes": {"log": true, "step": 1, "low": 4, "high": 12}}');
INSERT INTO public.trial_params VALUES (33, 6, 'learning_rate', 0.006, '{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.004, "high": 0.03, "log": true}}');
INSERT INTO public.trial_params VALUES (34, 6, 'optimizer', 0, '{"name": "CategoricalDistribution", "attributes": {"choices": ["soap", "adamw"]}}');
INSERT INTO public.trial_params VALUES (35, 6, 'weight_decay', 0.0001, '{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.1, "log": true}}');
INSERT INTO public.trial_params VALUES (36, 6, 'smooth_l1_beta', 0.010000000000000002, '{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.003, "high": 0.1, "log": true}}');
INSERT INTO public.trial_params VALUES (37, 7, 'activation', 1, '{"name": "CategoricalDistribution", "attributes": {"choices": ["silu", "gelu", "leakyrelu"]}}');
INSERT INTO public.trial_params VALUES (38, 7, 'hidden_width', 4, '{"name": "IntDistribution", "attributes": {"log": true, "step": 1, "low": 4, "high": 12}}');
INSERT INTO public.trial_params VALUES (39, 7, 'learning_rate', 0.006426474301498067, '{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.004, "high": 0.03, "log": true}}');
INSERT INTO public.trial_params VALUES (40, 7, 'optimizer', 1, '{"name": "CategoricalDistribution", "attributes": {"choices": ["soap", "adamw"]}}');
INSERT INTO public.trial_params VALUES (41, 7, 'weight_decay', 0.005206206321210835, '{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.1, "log": true}}');
INSERT INTO public.trial_params VALUES (42, 7, 'smooth_l1_beta', 0.06875114152197519, '{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.003, "high": 0.1, "log": true}}');
INSERT INTO public.trial_params VALUES (43, 8, 'activation', 2, '{"name": "CategoricalDistribution", "attributes": {"choices": ["silu", "gelu", "leakyrelu"]}}');
INSERT INTO public.trial_params VALUES (44, 8, 'hidden_width', 4, '{"name": "IntDistribution", "attributes": {"log": true, "step": 1, "low": 4, "high": 12}}');
INSERT INTO public.trial_params VALUES (45, 8, 'learning_rate', 0.0045195915553511495, '{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.004, "high": 0.03, "log": true}}');
INSERT INTO public.trial_params VALUES (46, 8, 'optimizer', 0, '{"name": "CategoricalDistribution", "attributes": {"choices": ["soap", "adamw"]}}');
INSERT INTO public.trial_params VALUES (47, 8, 'weight_decay', 0.019946075892924506, '{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.1, "log": true}}');
INSERT INTO public.trial_params VALUES (48, 8, 'smooth_l1_beta', 0.03825075294588385, '{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.003, "high": 0.1, "log": true}}');
INSERT INTO public.trial_params VALUES (49, 9, 'activation', 0, '{"name": "CategoricalDistribution", "attributes": {"choices": ["silu", "gelu", "leakyrelu"]}}');
INSERT INTO public.trial_params VALUES (50, 9, 'hidden_width', 12, '{"name": "IntDistribution", "attributes": {"log": true, "step": 1, "low": 4, "high": 12}}');
INSERT INTO public.trial_params VALUES (51, 9, 'learning_rate', 0.004, '{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.004, "high": 0.03, "log": true}}');
INSERT INTO public.trial_params VALUES (52, 9, 'optimizer', 0, '{"name": "CategoricalDistribution", "attributes": {"choices": ["soap", "adamw"]}}');
INSERT INTO public.trial_params VALUES (53, 9, 'weight_decay', 0.0019624721916753365, '{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.1, "log": true}}');
INSERT INTO public.trial_params VALUES (54, 9, 'smooth_l1_beta', 0.003, '{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.003, "high": 0.1, "log": true}}');
INSERT INTO public.trial_params VALUES (55, 10, 'activation', 0, '{"name": "CategoricalDistribution", "attributes": {"choices": ["silu", "gelu", "leakyrelu"]}}');
INSERT INTO public.trial_params VALUES (56, 10, 'hidden_width', 12, '{"name": "IntDistribution", "attributes": {"log": true, "step": 1, "low": 4, "high": 12}}');
INSERT INTO public.trial_params VALUES (57, 10, 'learning_rate', 0.02284517259023616, '{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.004, "high": 0.03, "log": true}}');
INSERT INTO public.trial_params VALUES (58, 10, 'optimizer', 0, '{"name": "CategoricalDistribution", "attributes": {"choices": ["soap", "adamw"]}}');
INSERT INTO public.trial_params VALUES (59, 10, 'weight_decay', 0.0001, '{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.1, "log": true}}');
INSERT INTO public.trial_params VALUES (60, 10, 'smooth_l1_beta', 0.024733773300982833, '{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.003, "high": 0.1, "log": true}}');
INSERT INTO public.trial_user_attributes VALUES (1, 1, 'mlae', '2.0992967802637796');
INSERT INTO public.trial_user_attributes VALUES (2, 1, 'mlae_iterative', '2.09929678026378');
INSERT INTO public.trial_user_attributes VALUES (3, 1, 'temperature_lae', '0.637224650433151');
INSERT INTO public.trial_user_attributes VALUES (4, 1, 'reason', '"trained for all 60 steps"');
INSERT INTO public.trial_user_attributes VALUES (5, 2, 'mlae', '2.4788397076979836');
INSERT INTO public.trial_user_attributes VALUES (6, 2, 'mlae_iterative', '2.4788397076979836');
INSERT INTO public.trial_user_attributes VALUES (7, 2, 'temperature_lae', '0.6703728547848664');
INSERT INTO public.trial_user_attributes VALUES (8, 2, 'reason', '"trained for all 20 steps"');
INSERT INTO public.trial_user_attributes VALUES (9, 3, 'mlae', '1.8138946527239073');
INSERT INTO public.trial_user_attributes VALUES (10, 3, 'mlae_iterative', '1.8138946527239075');
INSERT INTO public.trial_user_attributes VALUES (11, 3, 'temperature_lae', '0.637392913034489');
INSERT INTO public.trial_user_attributes VALUES (12, 3, 'reason', '"trained for all 20 steps"');
INSERT INTO public.trial_user_attributes VALUES (13, 4, 'mlae', '1.8059990344840515');
INSERT INTO public.trial_user_attributes VALUES (14, 4, 'mlae_iterative', '1.8059990344840517');
INSERT INTO public.trial_user_attributes VALUES (15, 4, 'temperature_lae', '0.7223928176356027');
INSERT INTO public.trial_user_attributes VALUES (16, 4, 'reason', '"trained for all 60 steps"');
INSERT INTO public.trial_user_attributes VALUES (17, 5, 'mlae', '0.8985450796876652');
INSERT INTO public.trial_user_attributes VALUES (18, 5, 'mlae_iterative', '0.8985450796876651');
INSERT INTO public.trial_user_attributes VALUES (19, 5, 'temperature_lae', '0.3592352353303532');
INSERT INTO public.trial_user_attributes VALUES (20, 5, 'reason', '"trained for all 240 steps"');
INSERT INTO public.trial_user_attributes VALUES (21, 6, 'mlae', '0.9766235660729197');
INSERT INTO public.trial_user_attributes VALUES (22, 6, 'mlae_iterative', '0.9766235660729196');
INSERT INTO public.trial_user_attributes VALUES (23, 6, 'temperature_lae', '0.44430365004603994');
INSERT INTO public.trial_user_attributes VALUES (24, 6, 'reason', '"trained for all 180 steps"');
INSERT INTO public.trial_user_attributes VALUES (25, 7, 'mlae', '1.3759254440698936');
INSERT INTO public.trial_user_attributes VALUES (26, 7, 'mlae_iterative', '1.3759254440698936');
INSERT INTO public.trial_user_attributes VALUES (27, 7, 'temperature_lae', '0.43749187927672145');
INSERT INTO public.trial_user_attributes VALUES (28, 7, 'reason', '"trained for all 180 steps"');
INSERT INTO public.trial_user_attributes VALUES (29, 8, 'mlae', '1.7237238113803608');
INSERT INTO public.trial_user_attributes VALUES (30, 8, 'mlae_iterative', '1.7237238113803606');
INSERT INTO public.trial_user_attributes VALUES (31, 8, 'temperature_lae', '0.5015662493367922');
INSERT INTO public.trial_user_attributes VALUES (32, 8, 'reason', '"trained for all 180 steps"');
INSERT INTO public.trial_user_attributes VALUES (33, 9, 'reason', '"at 1/8 of its length, 2 of 4 trials had a better Pareto rank"');
INSERT INTO public.trial_values VALUES (1, 1, 0, 5.126089911460879, 'FINITE');
INSERT INTO public.trial_values VALUES (2, 1, 1, 3.195595703053833e-07, 'FINITE');
INSERT INTO public.trial_values VALUES (3, 2, 0, 6.633236255645753, 'FINITE');
INSERT INTO public.trial_values VALUES (4, 2, 1, 1.1550627007054694e-06, 'FINITE');
INSERT INTO public.trial_values VALUES (5, 3, 0, 5.450099616050726, 'FINITE');
INSERT INTO public.trial_values VALUES (6, 3, 1, 7.840212468487841e-07, 'FINITE');
INSERT INTO public.trial_values VALUES (7, 4, 0, 6.553342981338509, 'FINITE');
INSERT INTO public.trial_values VALUES (8, 4, 1, 3.1425730133541103e-07, 'FINITE');
INSERT INTO public.trial_values VALUES (9, 5, 0, 3.1470246553421166, 'FINITE');
INSERT INTO public.trial_values VALUES (10, 5, 1, 3.031468229062988e-07, 'FINITE');
INSERT INTO public.trial_values VALUES (11, 6, 0, 4.054964776039134, 'FINITE');
INSERT INTO public.trial_values VALUES (12, 6, 1, 3.1067309569365875e-07, 'FINITE');
INSERT INTO public.trial_values VALUES (13, 7, 0, 7.057074704170237, 'FINITE');
INSERT INTO public.trial_values VALUES (14, 7, 1, 3.1986418704530737e-07, 'FINITE');
INSERT INTO public.trial_values VALUES (15, 8, 0, 5.192881464958205, 'FINITE');
INSERT INTO public.trial_values VALUES (16, 8, 1, 3.044209006404938e-07, 'FINITE');
INSERT INTO public.trials VALUES (1, 0, 1, 'COMPLETE', '2027-01-06 06:31:37.637586', '2027-01-06 06:31:39.651635');
INSERT INTO public.trials VALUES (2, 0, 2, 'COMPLETE', '2027-01-06 06:31:39.660744', '2027-01-06 06:31:41.021492');
INSERT INTO public.trials VALUES (3, 1, 2, 'COMPLETE', '2027-01-06 06:31:41.026149', '2027-01-06 06:31:42.353115');
INSERT INTO public.trials VALUES (4, 1, 1, 'COMPLETE', '2027-01-06 06:31:42.365334', '2027-01-06 06:31:44.453224');
INSERT INTO public.trials VALUES (5, 0, 3, 'COMPLETE', '2027-01-06 06:31:44.54385', '2027-01-06 06:31:45.95022');
INSERT INTO public.trials VALUES (6, 0, 4, 'COMPLETE', '2027-01-06 06:31:46.337859', '2027-01-06 06:31:47.63274');
INSERT INTO public.trials VALUES (7, 1, 4, 'COMPLETE', '2027-01-06 06:31:47.6385', '2027-01-06 06:31:49.151444');
INSERT INTO public.trials VALUES (8, 2, 4, 'COMPLETE', '2027-01-06 06:31:49.157772', '2027-01-06 06:31:50.770905');
INSERT INTO public.trials VALUES (9, 3, 4, 'PRUNED', '2027-01-06 06:31:50.775429', '2027-01-06 06:31:51.088437');
INSERT INTO public.trials VALUES (10, 4, 4, 'RUNNING', '2027-01-06 06:31:51.094116', NULL);
INSERT INTO public.version_info VALUES (1, 12, '5.1.0');
SELECT pg_catalog.setval('public.codes_studies_id_seq', 4, true);
SELECT pg_catalog.setval('public.studies_study_id_seq', 5, true);
SELECT pg_catalog.setval('public.study_directions_study_direction_id_seq', 8, true);
SELECT pg_catalog.setval('public.study_system_attributes_study_system_attribute_id_seq', 8, true);
SELECT pg_catalog.setval('public.study_user_attributes_study_user_attribute_id_seq', 20, true);
SELECT pg_catalog.setval('public.trial_heartbeats_trial_heartbeat_id_seq', 1, false);
SELECT pg_catalog.setval('public.trial_intermediate_values_trial_intermediate_value_id_seq', 1, false);
SELECT pg_catalog.setval('public.trial_params_param_id_seq', 60, true);
SELECT pg_catalog.setval('public.trial_system_attributes_trial_system_attribute_id_seq', 1, false);
SELECT pg_catalog.setval('public.trial_user_attributes_trial_user_attribute_id_seq', 33, true);
SELECT pg_catalog.setval('public.trial_values_trial_value_id_seq', 16, true);
SELECT pg_catalog.setval('public.trials_trial_id_seq', 10, true);
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.codes_alembic_version
    ADD CONSTRAINT codes_alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.codes_benchmarks
    ADD CONSTRAINT codes_benchmarks_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.codes_datasets
    ADD CONSTRAINT codes_datasets_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.codes_generations
    ADD CONSTRAINT codes_generations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.codes_status
    ADD CONSTRAINT codes_status_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.codes_studies
    ADD CONSTRAINT codes_studies_name UNIQUE (name);
ALTER TABLE ONLY public.codes_studies
    ADD CONSTRAINT codes_studies_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.codes_trainings
    ADD CONSTRAINT codes_trainings_pkey PRIMARY KEY (benchmark_id, number);
ALTER TABLE ONLY public.codes_trials
    ADD CONSTRAINT codes_trials_pkey PRIMARY KEY (study_id, number);
ALTER TABLE ONLY public.codes_tunings
    ADD CONSTRAINT codes_tunings_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.studies
    ADD CONSTRAINT studies_pkey PRIMARY KEY (study_id);
ALTER TABLE ONLY public.study_directions
    ADD CONSTRAINT study_directions_pkey PRIMARY KEY (study_direction_id);
ALTER TABLE ONLY public.study_directions
    ADD CONSTRAINT study_directions_study_id_objective_key UNIQUE (study_id, objective);
ALTER TABLE ONLY public.study_system_attributes
    ADD CONSTRAINT study_system_attributes_pkey PRIMARY KEY (study_system_attribute_id);
ALTER TABLE ONLY public.study_system_attributes
    ADD CONSTRAINT study_system_attributes_study_id_key_key UNIQUE (study_id, key);
ALTER TABLE ONLY public.study_user_attributes
    ADD CONSTRAINT study_user_attributes_pkey PRIMARY KEY (study_user_attribute_id);
ALTER TABLE ONLY public.study_user_attributes
    ADD CONSTRAINT study_user_attributes_study_id_key_key UNIQUE (study_id, key);
ALTER TABLE ONLY public.trial_heartbeats
    ADD CONSTRAINT trial_heartbeats_pkey PRIMARY KEY (trial_heartbeat_id);
ALTER TABLE ONLY public.trial_heartbeats
    ADD CONSTRAINT trial_heartbeats_trial_id_key UNIQUE (trial_id);
ALTER TABLE ONLY public.trial_intermediate_values
    ADD CONSTRAINT trial_intermediate_values_pkey PRIMARY KEY (trial_intermediate_value_id);
ALTER TABLE ONLY public.trial_intermediate_values
    ADD CONSTRAINT trial_intermediate_values_trial_id_step_key UNIQUE (trial_id, step);
ALTER TABLE ONLY public.trial_params
    ADD CONSTRAINT trial_params_pkey PRIMARY KEY (param_id);
ALTER TABLE ONLY public.trial_params
    ADD CONSTRAINT trial_params_trial_id_param_name_key UNIQUE (trial_id, param_name);
ALTER TABLE ONLY public.trial_system_attributes
    ADD CONSTRAINT trial_system_attributes_pkey PRIMARY KEY (trial_system_attribute_id);
ALTER TABLE ONLY public.trial_system_attributes
    ADD CONSTRAINT trial_system_attributes_trial_id_key_key UNIQUE (trial_id, key);
ALTER TABLE ONLY public.trial_user_attributes
    ADD CONSTRAINT trial_user_attributes_pkey PRIMARY KEY (trial_user_attribute_id);
ALTER TABLE ONLY public.trial_user_attributes
    ADD CONSTRAINT trial_user_attributes_trial_id_key_key UNIQUE (trial_id, key);
ALTER TABLE ONLY public.trial_values
    ADD CONSTRAINT trial_values_pkey PRIMARY KEY (trial_value_id);
ALTER TABLE ONLY public.trial_values
    ADD CONSTRAINT trial_values_trial_id_objective_key UNIQUE (trial_id, objective);
ALTER TABLE ONLY public.trials
    ADD CONSTRAINT trials_pkey PRIMARY KEY (trial_id);
ALTER TABLE ONLY public.version_info
    ADD CONSTRAINT version_info_pkey PRIMARY KEY (version_info_id);
CREATE INDEX ix_codes_benchmarks_state ON public.codes_benchmarks USING btree (state);
CREATE INDEX ix_codes_generations_state ON public.codes_generations USING btree (state);
CREATE INDEX ix_codes_studies_tuning_id ON public.codes_studies USING btree (tuning_id);
CREATE INDEX ix_codes_tunings_state ON public.codes_tunings USING btree (state);
CREATE UNIQUE INDEX ix_studies_study_name ON public.studies USING btree (study_name);
CREATE INDEX ix_trials_study_id ON public.trials USING btree (study_id);
ALTER TABLE ONLY public.codes_studies
    ADD CONSTRAINT codes_studies_tuning_id_fkey FOREIGN KEY (tuning_id) REFERENCES public.codes_tunings(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.codes_trainings
    ADD CONSTRAINT codes_trainings_benchmark_id_fkey FOREIGN KEY (benchmark_id) REFERENCES public.codes_benchmarks(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.codes_trials
    ADD CONSTRAINT codes_trials_study_id_fkey FOREIGN KEY (study_id) REFERENCES public.codes_studies(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.study_directions
    ADD CONSTRAINT study_directions_study_id_fkey FOREIGN KEY (study_id) REFERENCES public.studies(study_id);
ALTER TABLE ONLY public.study_system_attributes
    ADD CONSTRAINT study_system_attributes_study_id_fkey FOREIGN KEY (study_id) REFERENCES public.studies(study_id);
ALTER TABLE ONLY public.study_user_attributes
    ADD CONSTRAINT study_user_attributes_study_id_fkey FOREIGN KEY (study_id) REFERENCES public.studies(study_id);
ALTER TABLE ONLY public.trial_heartbeats
    ADD CONSTRAINT trial_heartbeats_trial_id_fkey FOREIGN KEY (trial_id) REFERENCES public.trials(trial_id);
ALTER TABLE ONLY public.trial_intermediate_values
    ADD CONSTRAINT trial_intermediate_values_trial_id_fkey FOREIGN KEY (trial_id) REFERENCES public.trials(trial_id);
ALTER TABLE ONLY public.trial_params
    ADD CONSTRAINT trial_params_trial_id_fkey FOREIGN KEY (trial_id) REFERENCES public.trials(trial_id);
ALTER TABLE ONLY public.trial_system_attributes
    ADD CONSTRAINT trial_system_attributes_trial_id_fkey FOREIGN KEY (trial_id) REFERENCES public.trials(trial_id);
ALTER TABLE ONLY public.trial_user_attributes
    ADD CONSTRAINT trial_user_attributes_trial_id_fkey FOREIGN KEY (trial_id) REFERENCES public.trials(trial_id);
ALTER TABLE ONLY public.trial_values
    ADD CONSTRAINT trial_values_trial_id_fkey FOREIGN KEY (trial_id) REFERENCES public.trials(trial_id);
ALTER TABLE ONLY public.trials
    ADD CONSTRAINT trials_study_id_fkey FOREIGN KEY (study_id) REFERENCES public.studies(study_id);
