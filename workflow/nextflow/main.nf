// FlowMap Pipeline under Nextflow. `flowmap plan` reads each job's command, environment, resources
// and dependencies from the Snakemake rules, so this file only names the steps, in running order.

include { step as simulate_toy } from './step.nf'
include { step as count_reads } from './step.nf'
include { step as import_sample } from './step.nf'
include { step as preprocess } from './step.nf'
include { step as estimate_velocity } from './step.nf'
include { step as fit_dynamics } from './step.nf'
include { step as gather_dynamics } from './step.nf'
include { step as refit_velocities } from './step.nf'
include { step as embed } from './step.nf'
include { step as fit_spline } from './step.nf'
include { step as project_velocities } from './step.nf'
include { step as score_transitions } from './step.nf'
include { step as compare_conditions } from './step.nf'
include { step as draw_flow } from './step.nf'
include { step as draw_genes } from './step.nf'
include { step as draw_scores } from './step.nf'
include { step as geometry_field } from './step.nf'
include { step as geometry_fixed_points } from './step.nf'
include { step as geometry_curvature } from './step.nf'
include { step as geometry_pseudotime } from './step.nf'
include { step as geometry_paths } from './step.nf'
include { step as geometry_gene_gradients } from './step.nf'
include { step as geometry_fates } from './step.nf'
include { step as geometry_embedding } from './step.nf'
include { step as geometry_placement } from './step.nf'
include { step as check_robustness } from './step.nf'
include { step as assemble } from './step.nf'
include { step as write_report } from './step.nf'

workflow {
    def jobs = readPlan()
    def done = channel.empty()

    done = done.mix(simulate_toy(ready('simulate_toy', jobs, done)).folder)
    done = done.mix(count_reads(ready('count_reads', jobs, done)).folder)
    done = done.mix(import_sample(ready('import_sample', jobs, done)).folder)
    done = done.mix(preprocess(ready('preprocess', jobs, done)).folder)
    done = done.mix(estimate_velocity(ready('estimate_velocity', jobs, done)).folder)
    done = done.mix(fit_dynamics(ready('fit_dynamics', jobs, done)).folder)
    done = done.mix(gather_dynamics(ready('gather_dynamics', jobs, done)).folder)
    done = done.mix(refit_velocities(ready('refit_velocities', jobs, done)).folder)
    done = done.mix(embed(ready('embed', jobs, done)).folder)
    done = done.mix(fit_spline(ready('fit_spline', jobs, done)).folder)
    done = done.mix(project_velocities(ready('project_velocities', jobs, done)).folder)
    done = done.mix(score_transitions(ready('score_transitions', jobs, done)).folder)
    done = done.mix(compare_conditions(ready('compare_conditions', jobs, done)).folder)
    done = done.mix(draw_flow(ready('draw_flow', jobs, done)).folder)
    done = done.mix(draw_genes(ready('draw_genes', jobs, done)).folder)
    done = done.mix(draw_scores(ready('draw_scores', jobs, done)).folder)
    done = done.mix(geometry_field(ready('geometry_field', jobs, done)).folder)
    done = done.mix(geometry_fixed_points(ready('geometry_fixed_points', jobs, done)).folder)
    done = done.mix(geometry_curvature(ready('geometry_curvature', jobs, done)).folder)
    done = done.mix(geometry_pseudotime(ready('geometry_pseudotime', jobs, done)).folder)
    done = done.mix(geometry_paths(ready('geometry_paths', jobs, done)).folder)
    done = done.mix(geometry_gene_gradients(ready('geometry_gene_gradients', jobs, done)).folder)
    done = done.mix(geometry_fates(ready('geometry_fates', jobs, done)).folder)
    done = done.mix(geometry_embedding(ready('geometry_embedding', jobs, done)).folder)
    done = done.mix(geometry_placement(ready('geometry_placement', jobs, done)).folder)
    done = done.mix(check_robustness(ready('check_robustness', jobs, done)).folder)
    done = done.mix(assemble(ready('assemble', jobs, done)).folder)
    done = done.mix(write_report(ready('write_report', jobs, done)).folder)
}

def readPlan() {
    def command = [params.flowmap, 'plan']
    ['samples', 'outdir', 'configfile', 'cores', 'target', 'conda_prefix'].each { name ->
        if (params[name] != null) {
            command << "--${name.replace('_', '-')}=${params[name]}"
        }
    }
    if (params.use_conda) {
        command << '--use-conda'
    }
    def planner = command.collect { word -> word.toString() }.execute()
    def printed = new StringBuffer()
    def faults = new StringBuffer()
    planner.waitForProcessOutput(printed, faults)
    if (planner.exitValue() != 0) {
        error(faults.toString())
    }
    def plan = new groovy.json.JsonSlurperClassic().parseText(printed.toString())
    plan.jobs.collect { job -> job + [outdir: plan.outdir] }
}

// A rule's jobs, each released with the folders of the jobs that it needs once those are done.
def ready(rule, jobs, done) {
    def own = jobs.findAll { job -> job.rule == rule }
    def first = own.findAll { job -> !job.needs }.collect { job -> [job, []] }
    def waiting = own.collectMany { job -> job.needs.collect { id -> [id, job] } }
    channel.fromList(waiting)
        .combine(done, by: 0)
        .map { id, job, folder -> [groupKey(job.id, job.needs.size()), [id, folder], job] }
        .groupTuple()
        .map { _key, found, copies -> [copies[0], found.sort { pair -> pair[0] }.collect { pair -> pair[1] }] }
        .mix(channel.fromList(first))
        .map { job, folders -> [job, inputMegabytes(job, folders), folders] }
}

def inputMegabytes(job, folders) {
    def made = folders.collectMany { folder -> job.inputs.collect { name -> folder.resolve(name) } }
    def sizes = made.findAll { path -> path.isFile() }.collect { path -> path.size() }
    (sizes + job.sources.collect { source -> source.bytes }).sum(0).intdiv(1024 * 1024)
}
